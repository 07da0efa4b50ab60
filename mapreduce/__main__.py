from mapreduce.cli.main import main

main()
