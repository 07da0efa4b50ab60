"""Jobs on prose and on product reviews."""

import hashlib
import html
import os
import re
import string
import unicodedata
from collections import Counter
from pathlib import Path

from mapreduce import Mapper, MapReduce, Reducer
from mapreduce.formats import JsonLines
from mapreduce.reducers import Sum

STOPWORDS = {"a", "an", "and", "as", "at", "be", "but", "by", "for", "from", "had", "have", "he", "in", "is"}
STOPWORDS |= {"it", "not", "of", "on", "or", "she", "that", "the", "they", "this", "to", "was", "with", "you"}
PUNCTUATION = string.punctuation + "“”‘’"

WORD_RE = re.compile(r"\w+(?:'\w+)?")
TAG_RE = re.compile(r"<[^>]+>")


def tokenize(text: str) -> list[str]:
    return WORD_RE.findall(text.lower())


class KeywordMapper(Mapper):
    def map(self, key, line):
        for token in line.split():
            word = token.strip(PUNCTUATION).lower()
            if len(word) < 3 or word in STOPWORDS or word.isdigit():
                continue
            yield word, 1


class CountReducer(Reducer):
    def reduce(self, word, counts):
        return sum(counts)


def keyword_counts(data: Path, output: Path) -> MapReduce:
    """Count the words of the books, without stop words, numbers and punctuation."""
    return MapReduce(data / "books", KeywordMapper(), CountReducer(), output, combiner=CountReducer())


def count_syllables(word: str) -> int:
    count = 0
    previous_was_vowel = False
    for ch in word:
        is_vowel = ch in "aeiouy"
        if is_vowel and not previous_was_vowel:
            count += 1
        previous_was_vowel = is_vowel
    if word.endswith("e") and count > 1:
        count -= 1
    return max(count, 1)


class ReadabilityMapper(Mapper):
    def setup(self):
        self.totals = Counter()

    def map(self, key, line):
        if not line.strip() or line.startswith("CHAPTER"):
            return
        words = tokenize(line)
        self.totals["words"] += len(words)
        self.totals["syllables"] += sum(count_syllables(w) for w in words)
        self.totals["sentences"] += line.count(".") + line.count("?") + line.count("!")

    def teardown(self):
        yield os.path.basename(self.context.path), self.totals


class FleschReducer(Reducer):
    def reduce(self, book, partials):
        totals = Counter()
        for partial in partials:
            totals.update(partial)
        if not totals["sentences"]:
            return None
        words_per_sentence = totals["words"] / totals["sentences"]
        syllables_per_word = totals["syllables"] / totals["words"]
        score = 206.835 - 1.015 * words_per_sentence - 84.6 * syllables_per_word
        return {**totals, "flesch": round(score, 2)}


def readability(data: Path, output: Path) -> MapReduce:
    """Give each book its Flesch reading ease score."""
    return MapReduce(data / "books", ReadabilityMapper(), FleschReducer(), output)


def complaint_bigrams(_, line):
    fields = line.split("\t")
    if len(fields) != 5 or int(fields[2]) > 2:
        return
    words = tokenize(TAG_RE.sub(" ", fields[4]))
    for first, second in zip(words, words[1:], strict=False):
        if first not in STOPWORDS and second not in STOPWORDS:
            yield first + " " + second, 1


def complaint_phrases(data: Path, output: Path) -> MapReduce:
    """Count the two-word phrases in reviews of one or two stars."""
    return MapReduce(data / "reviews", complaint_bigrams, Sum(), output)


def fingerprint(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).casefold()
    text = text.translate(str.maketrans("", "", string.punctuation))
    return hashlib.md5(" ".join(text.split()).encode("utf-8")).hexdigest()


class FingerprintMapper(Mapper):
    def __init__(self, min_length: int = 40):
        self.min_length = min_length

    def map(self, key, line):
        try:
            review_id, sku, _stars, day, text = line.split("\t")
        except ValueError:
            self.context.count("malformed")
            return
        if len(text) >= self.min_length:
            yield fingerprint(text), (day, review_id, sku)


class DuplicateReducer(Reducer):
    def reduce(self, digest, reviews):
        if len(reviews) < 2:
            return
        original, *copies = sorted(reviews)
        self.context.count("duplicates", len(copies))
        for _day, review_id, sku in copies:
            yield review_id, {"copy_of": original[1], "same_product": sku == original[2]}


def duplicate_reviews(data: Path, output: Path) -> MapReduce:
    """List the reviews that repeat an earlier one, apart from case, spacing and punctuation."""
    return MapReduce(data / "reviews", FingerprintMapper(), DuplicateReducer(), output)


class ScrubMapper(Mapper):
    COLUMNS = ("id", "sku", "stars", "date", "text")
    PATTERNS = {
        "url": re.compile(r"https?://\S+"),
        "email": re.compile(r"[\w.+-]+@[\w-]+\.[\w.]+"),
        "phone": re.compile(r"\b\d{3}[-. ]\d{3}[-. ]\d{4}\b"),
    }

    def map(self, key, line):
        review = dict(zip(self.COLUMNS, line.split("\t"), strict=False))
        if not review.get("text"):
            self.context.count("no_text")
            return
        text = html.unescape(TAG_RE.sub(" ", review["text"]))
        for label, pattern in self.PATTERNS.items():
            text, n = pattern.subn(f"[{label.upper()}]", text)
            if n:
                self.context.count(f"redacted_{label}", n)
        review["text"] = re.sub(r"\s+", " ", text).strip()
        review["stars"] = int(review["stars"])
        review["hashtags"] = [w[1:].lower() for w in text.split() if w.startswith("#")]
        yield review.pop("id"), review


def scrub_reviews(data: Path, output: Path) -> MapReduce:
    """Export the reviews as JSON Lines, with markup and contact details taken out."""
    return MapReduce(data / "reviews", ScrubMapper(), None, output, writer=JsonLines(key="id"))


JOBS = [keyword_counts, readability, complaint_phrases, duplicate_reviews, scrub_reviews]
