"""Jobs on the books and the product reviews."""

import hashlib
import html
import math
import re
import string
import unicodedata
from collections import Counter, namedtuple
from itertools import groupby, pairwise
from pathlib import Path

from mapreduce import Mapper, MapReduce, Reducer
from mapreduce.formats import Csv, JsonLines
from mapreduce.reducers import Sum, Top

WORD = re.compile(r"[^\W\d_]+(?:'[^\W\d_]+)?")
TAG = re.compile(r"<[^>]+>")
STOP_WORDS = {
    "a",
    "an",
    "and",
    "as",
    "at",
    "be",
    "but",
    "by",
    "for",
    "from",
    "had",
    "have",
    "he",
    "in",
    "is",
    "it",
    "of",
    "on",
    "or",
    "she",
    "that",
    "the",
    "they",
    "this",
    "to",
    "was",
    "we",
    "were",
    "with",
    "you",
}
PERSONAL_DATA = {
    "url": re.compile(r"https?://\S+"),
    "email": re.compile(r"[\w.+-]+@[\w-]+\.[\w.]+"),
    "phone": re.compile(r"\b\d{3}-\d{3}-\d{4}\b"),
}

Review = namedtuple("Review", "id sku stars day text")


def parse_review(line):
    fields = line.split("\t")
    if len(fields) != 5:
        return None
    review_id, sku, stars, day, text = fields
    return Review(review_id, sku, int(stars), day, text)


def strip_markup(text):
    return " ".join(html.unescape(TAG.sub(" ", text)).split())


def word_pairs(_, line):
    if line.startswith("CHAPTER"):
        return
    words = [word.strip(string.punctuation + "“”") for word in line.lower().split()]
    for first, second in pairwise(words):
        if first.isalpha() and second.isalpha():
            yield first, second


def likeliest_next(word, followers):
    if len(followers) < 20:
        return None
    return {follower: round(n / len(followers), 3) for follower, n in Counter(followers).most_common(3)}


def next_word_suggestions(data: Path, output: Path) -> MapReduce:
    """The three likeliest words to follow each common word, for autocomplete."""
    return MapReduce(data / "books", word_pairs, likeliest_next, output)


def count_syllables(word):
    syllables = len(re.findall(r"[aeiouy]+", word))
    if word.endswith("e") and not word.endswith("le"):
        syllables -= 1
    return max(syllables, 1)


class ParagraphStats(Mapper):
    def parse(self, lines):
        chapter = 0  # A file may begin in the middle of a chapter.
        for has_text, block in groupby(lines, key=bool):
            if not has_text:
                continue
            paragraph = " ".join(block)
            if heading := re.fullmatch(r"CHAPTER (\d+)", paragraph):
                chapter = int(heading[1])
            else:
                yield chapter, paragraph

    def map(self, chapter, paragraph):
        words = WORD.findall(paragraph.lower())
        stats = Counter(
            sentences=len(re.findall(r"[.!?]+", paragraph)),
            words=len(words),
            syllables=sum(map(count_syllables, words)),
        )
        yield (Path(self.context.path).stem, chapter), stats


class ReadingEase(Reducer):
    def reduce(self, chapter, paragraphs):
        total = sum(paragraphs, Counter())
        if not total["sentences"] or not total["words"]:
            return None
        sentence_length = total["words"] / total["sentences"]
        score = 206.835 - 1.015 * sentence_length - 84.6 * total["syllables"] / total["words"]
        return {
            "paragraphs": len(paragraphs),
            "words": total["words"],
            "words_per_sentence": round(sentence_length, 1),
            "flesch": round(score, 1),
        }


def chapter_readability(data: Path, output: Path) -> MapReduce:
    """The Flesch reading-ease score of each chapter."""
    return MapReduce(
        data / "books", ParagraphStats(), ReadingEase(), output, writer=Csv(key=("book", "chapter"))
    )


class Redact(Mapper):
    def map(self, _, line):
        review = parse_review(line)
        if review is None:
            self.context.count("malformed reviews")
            return
        text = strip_markup(review.text)
        for kind, pattern in PERSONAL_DATA.items():
            text, found = pattern.subn(f"[{kind}]", text)
            if found:
                self.context.count(f"{kind}s redacted", found)
        if text.isupper():
            text = text.capitalize()
        yield review.id, {"sku": review.sku, "stars": review.stars, "date": review.day, "text": text}


def redacted_reviews(data: Path, output: Path) -> MapReduce:
    """Export the reviews as JSON Lines, without markup or contact details."""
    return MapReduce(data / "reviews", Redact(), None, output, writer=JsonLines(key="id"))


def fingerprint(text):
    decomposed = unicodedata.normalize("NFKD", strip_markup(text).casefold())
    plain = decomposed.encode("ascii", "ignore").decode()
    return hashlib.sha1(" ".join(re.findall(r"\w+", plain)).encode()).hexdigest()[:16]


def by_fingerprint(_, line):
    review = parse_review(line)
    if review and len(review.text) >= 40:
        yield fingerprint(review.text), review


def copies(digest, reviews):
    if len(reviews) < 2:
        return None
    original, *rest = sorted(reviews, key=lambda review: (review.day, review.id))
    return {
        "original": original.id,
        "copies": [review.id for review in rest],
        "products": sorted({review.sku for review in reviews}),
        "excerpt": original.text[:60],
    }


def copied_reviews(data: Path, output: Path) -> MapReduce:
    """Groups of reviews that have the same text, apart from case, accents and punctuation."""
    return MapReduce(data / "reviews", by_fingerprint, copies, output, writer=JsonLines(key="fingerprint"))


class RatedWords(Mapper):
    def map(self, _, row):
        if row["stars"] == "3":
            return
        mood = "positive" if int(row["stars"]) > 3 else "negative"
        self.context.count(mood)
        for word in set(WORD.findall(row["text"].lower())) - STOP_WORDS:
            yield (word, mood), 1


def by_word(key, count):
    word, mood = key
    yield word, (mood, count)


class LogOdds(Reducer):
    def reduce(self, word, tallies):
        counts = dict(tallies)
        if sum(counts.values()) < 25:
            return
        reviews = self.context.counters
        positive = (counts.get("positive", 0) + 1) / (reviews["positive"] + 2)
        negative = (counts.get("negative", 0) + 1) / (reviews["negative"] + 2)
        score = math.log2(positive / negative)
        yield "positive" if score > 0 else "negative", (round(abs(score), 3), word)


def telling_words(data: Path, output: Path) -> MapReduce:
    """The 25 words that most mark a review as positive, and the 25 that mark it as negative."""
    reader = Csv(delimiter="\t", quote=None, header=False, columns=["id", "sku", "stars", "date", "text"])
    counts = MapReduce(data / "reviews", RatedWords(), Sum(), reader=reader, skip_bad_records=5000)
    scores = MapReduce(counts, by_word, LogOdds())
    return MapReduce(scores, None, Top(25), output)


JOBS = [next_word_suggestions, chapter_readability, redacted_reviews, copied_reviews, telling_words]
