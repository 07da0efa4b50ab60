import sys

from benchmarks.peers import load

if __name__ == "__main__":
    job, source, output = sys.argv[1:]
    with open(output, "w", encoding="utf-8") as file:
        file.writelines(f"{key}\t{value}\n" for key, value in load(job).loop(source))
