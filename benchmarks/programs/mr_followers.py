"""An mrjob script of three steps: for each word, how many words it is the likeliest to follow."""

from itertools import pairwise

from mrjob.job import MRJob
from mrjob.step import MRStep


class Followers(MRJob):
    def steps(self):
        return [
            MRStep(mapper=self.neighbours, combiner=self.add, reducer=self.by_first_word),
            MRStep(reducer=self.likeliest),
            MRStep(reducer=self.add),
        ]

    def neighbours(self, _, line):
        for pair in pairwise(line.split()):
            yield pair, 1

    def add(self, key, counts):
        yield key, sum(counts)

    def by_first_word(self, pair, counts):
        first, second = pair
        yield first, (sum(counts), second)

    def likeliest(self, _, followers):
        yield max(followers)[1], 1


if __name__ == "__main__":
    Followers.run()
