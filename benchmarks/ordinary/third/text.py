"""Jobs on books and product reviews."""

import hashlib
import html
import math
import re
import string
import unicodedata
from collections import Counter
from itertools import groupby, pairwise
from pathlib import Path
from typing import NamedTuple

from mapreduce import Mapper, MapReduce, Reducer, Sorted
from mapreduce.formats import Csv, JsonLines
from mapreduce.reducers import Sum

WORD = re.compile(r"[^\W\d_]+(?:'[^\W\d_]+)?")
SENTENCE_END = re.compile(r"[.?!]+”?(?:\s+|$)")
TAG = re.compile(r"<[^>]+>")
PUNCTUATION = string.punctuation + "“”"
STOP_WORDS = frozenset(
    {"a", "and", "as", "at", "but", "by", "for", "in", "is", "it", "of", "on", "that", "the", "to", "was"}
)


class Review(NamedTuple):
    id: str
    sku: str
    stars: int
    date: str
    text: str


def parse_review(line):
    """Return the line's review with its markup removed, or None if a field is missing."""
    try:
        review_id, sku, stars, date, text = line.split("\t")
    except ValueError:
        return None
    text = " ".join(html.unescape(TAG.sub(" ", text)).split())
    return Review(review_id, sku, int(stars), date, text) if text else None


def bigrams(_, line):
    words = [word.strip(PUNCTUATION) for word in line.lower().split()]
    for first, second in pairwise(words):
        if first.isalpha() and second.isalpha() and first not in STOP_WORDS and second not in STOP_WORDS:
            yield f"{first} {second}", 1


def by_frequency(phrase, count):
    if count >= 5:
        yield count, phrase


def common_phrases(data: Path, output: Path) -> MapReduce:
    """Two-word phrases that the books use five times or more, the commonest first."""
    counts = MapReduce(data / "books", bigrams, Sum())
    return MapReduce(
        counts,
        by_frequency,
        None,
        output,
        partitioner=Sorted(),
        sort_key=lambda count: -count,
        sort_values=True,
    )


class Readability(Mapper):
    def parse(self, lines):
        chapter = 0
        for has_text, group in groupby(lines, key=bool):
            if not has_text:
                continue
            paragraph = " ".join(group)
            if heading := re.fullmatch(r"CHAPTER (\d+)", paragraph):
                chapter = int(heading[1])
            else:
                yield chapter, paragraph

    def map(self, chapter, paragraph):
        words = WORD.findall(paragraph)
        counts = Counter(
            paragraphs=1,
            sentences=len(SENTENCE_END.findall(paragraph)),
            words=len(words),
            letters=sum(len(word) for word in words),
            long_words=sum(1 for word in words if len(word) > 6),
        )
        yield (Path(self.context.path).stem, chapter), counts


def score_chapter(_, paragraphs):
    total = sum(paragraphs, Counter())
    if not total["words"] or not total["sentences"]:
        return None
    sentence_length = total["words"] / total["sentences"]
    return {
        "paragraphs": total["paragraphs"],
        "words": total["words"],
        "words_per_sentence": round(sentence_length, 1),
        "letters_per_word": round(total["letters"] / total["words"], 2),
        "lix": round(sentence_length + 100 * total["long_words"] / total["words"], 1),
    }


def chapter_readability(data: Path, output: Path) -> MapReduce:
    """Each chapter's length and LIX readability; text above a file's first heading is chapter 0."""
    return MapReduce(
        data / "books", Readability(), score_chapter, output, writer=Csv(key=("book", "chapter"))
    )


class Redact(Mapper):
    patterns = (
        ("URL", re.compile(r"https?://\S+")),
        ("EMAIL", re.compile(r"\b[\w.+-]+@[\w-]+(?:\.[\w-]+)+")),
        ("PHONE", re.compile(r"\b\d{3}-\d{3}-\d{4}\b")),
    )

    def map(self, _, line):
        review = parse_review(line)
        if review is None:
            self.context.count("damaged reviews")
            return
        text = review.text
        for label, pattern in self.patterns:
            text, found = pattern.subn(f"[{label}]", text)
            if found:
                self.context.count(f"{label} redacted", found)
        yield review.id, review._replace(text=text)


def redacted_reviews(data: Path, output: Path) -> MapReduce:
    """The reviews as compressed JSON Lines, without markup, links or contact details."""
    return MapReduce(data / "reviews", Redact(), None, output, writer=JsonLines(key=None, compression="gzip"))


def fingerprint(_, line):
    review = parse_review(line)
    if review is None:
        return
    words = WORD.findall(unicodedata.normalize("NFKC", review.text).casefold())
    if len(words) >= 5:
        digest = hashlib.sha1(" ".join(words).encode()).hexdigest()
        yield digest, (review.date, review.id, review.sku)


def copies(_, reviews):
    (_, original, original_sku), *later = sorted(reviews)
    for date, review_id, sku in later:
        yield review_id, {"date": date, "copy_of": original, "same_product": sku == original_sku}


def copied_reviews(data: Path, output: Path) -> MapReduce:
    """Reviews that repeat an earlier one's words, whatever their case and punctuation."""
    return MapReduce(data / "reviews", fingerprint, copies, output, writer=Csv(key="review"))


class WordsByMood(Mapper):
    def map(self, _, line):
        review = parse_review(line)
        if review is None or review.stars == 3:
            return
        happy = review.stars > 3
        self.context.count("happy reviews" if happy else "unhappy reviews")
        for word in set(WORD.findall(review.text.lower())) - STOP_WORDS:
            yield word, (1, 0) if happy else (0, 1)


class AddMoods(Reducer):
    def reduce(self, _, counts):
        return sum(happy for happy, _ in counts), sum(unhappy for _, unhappy in counts)


class Polarity(Mapper):
    def __init__(self, min_reviews):
        self.min_reviews = min_reviews

    def map(self, word, counts):
        happy, unhappy = counts
        if happy + unhappy < self.min_reviews:
            return
        totals = self.context.counters
        happy_share = (happy + 1) / (totals["happy reviews"] + 2)
        unhappy_share = (unhappy + 1) / (totals["unhappy reviews"] + 2)
        score = math.log2(happy_share / unhappy_share)
        yield word, {"happy": happy, "unhappy": unhappy, "score": round(score, 3)}


def sentiment_lexicon(data: Path, output: Path) -> MapReduce:
    """A score for each common word, by how much likelier it is in good reviews than in bad ones."""
    counts = MapReduce(data / "reviews", WordsByMood(), AddMoods(), combiner=AddMoods())
    return MapReduce(
        counts, Polarity(min_reviews=20), None, output, partitioner=Sorted(), writer=Csv(key="word")
    )


JOBS = [common_phrases, chapter_readability, redacted_reviews, copied_reviews, sentiment_lexicon]
