"""Jobs on the books and the product reviews."""

import hashlib
import html
import re
import string
import unicodedata
from collections import Counter
from pathlib import Path

from mapreduce import Mapper, MapReduce, Reducer
from mapreduce.formats import Csv, JsonLines
from mapreduce.reducers import Sum

STOPWORDS = {"the", "of", "and", "to", "a", "in", "that", "it", "was", "is", "for", "with", "as", "on"}
POSITIVE = {"good", "great", "love", "excellent", "perfect", "recommend", "easy", "happy", "fast"}
NEGATIVE = {"bad", "poor", "broke", "terrible", "disappointed", "cheap", "slow", "returned"}
NEGATIONS = {"not", "no", "never", "don't"}
PUNCTUATION = string.punctuation + "“”"


def tokenize(text: str) -> list[str]:
    words = [word.strip(PUNCTUATION) for word in text.lower().split()]
    return [word for word in words if word]


class Bigrams(Mapper):
    def map(self, key, line):
        if line.startswith("CHAPTER"):
            return
        words = tokenize(line)
        for i in range(len(words) - 1):
            if words[i] in STOPWORDS or words[i + 1] in STOPWORDS:
                continue
            yield words[i] + " " + words[i + 1], 1


class AtLeast(Reducer):
    def __init__(self, minimum: int):
        self.minimum = minimum

    def reduce(self, phrase, counts):
        total = sum(counts)
        if total >= self.minimum:
            yield phrase, total


def common_phrases(data: Path, output: Path) -> MapReduce:
    """Count the phrases of two words that occur five times or more, leaving out stop words."""
    return MapReduce(data / "books", Bigrams(), AtLeast(5), output, combiner=Sum())


def count_syllables(word: str) -> int:
    syllables = 0
    after_vowel = False
    for letter in word:
        vowel = letter in "aeiouy"
        if vowel and not after_vowel:
            syllables += 1
        after_vowel = vowel
    if word.endswith("e"):
        syllables -= 1
    return max(syllables, 1)


class Paragraphs(Mapper):
    def parse(self, lines):
        chapter = 0
        paragraph = []
        for line in lines:
            if line.startswith("CHAPTER "):
                chapter = int(line.split()[1])
            elif line.strip():
                paragraph.append(line.strip())
            elif paragraph:
                yield chapter, " ".join(paragraph)
                paragraph = []
        if paragraph:
            yield chapter, " ".join(paragraph)

    def map(self, chapter, paragraph):
        sentences = [s for s in re.split(r"[.!?]+”?\s*", paragraph) if s]
        words = re.findall(r"[\w']+", paragraph.lower())
        counts = {
            "sentences": len(sentences),
            "words": len(words),
            "syllables": sum(map(count_syllables, words)),
        }
        yield (Path(self.context.path).stem, chapter), counts


class Flesch(Reducer):
    def reduce(self, key, values):
        total = Counter()
        for counts in values:
            total.update(counts)
        sentence_length = total["words"] / total["sentences"]
        word_length = total["syllables"] / total["words"]
        ease = 206.835 - 1.015 * sentence_length - 84.6 * word_length
        return {"words": total["words"], "reading_ease": round(ease, 1)}


def chapter_readability(data: Path, output: Path) -> MapReduce:
    """Give each chapter its Flesch reading ease."""
    return MapReduce(data / "books", Paragraphs(), Flesch(), output, writer=Csv(key=("book", "chapter")))


def score_review(_, line):
    fields = line.split("\t")
    if len(fields) != 5:
        return
    sku, stars, text = fields[1], int(fields[2]), fields[4]
    score = 0
    previous = None
    for word in tokenize(text):
        sign = -1 if previous in NEGATIONS else 1
        if word in POSITIVE:
            score += sign
        elif word in NEGATIVE:
            score -= sign
        previous = word
    yield sku, (stars, score)


def summarize_reviews(sku, reviews):
    n = len(reviews)
    if n < 3:
        return None
    stars, scores = zip(*reviews, strict=True)
    return {
        "reviews": n,
        "stars": round(sum(stars) / n, 2),
        "sentiment": round(sum(scores) / n, 2),
        "mismatched": len([r for r in reviews if r[0] >= 4 and r[1] < 0]),
    }


def product_sentiment(data: Path, output: Path) -> MapReduce:
    """Compare each product's stars with the tone of its reviews."""
    return MapReduce(data / "reviews", score_review, summarize_reviews, output)


class Scrubber(Mapper):
    TAG = re.compile(r"<[^>]+>")
    PRIVATE = [
        ("url", re.compile(r"https?://\S+")),
        ("email", re.compile(r"[\w.+-]+@[\w-]+\.[\w.]+")),
        ("phone", re.compile(r"\b\d{3}[-.]\d{3}[-.]\d{4}\b")),
    ]

    def map(self, key, line):
        try:
            review_id, sku, stars, day, text = line.split("\t")
        except ValueError:
            self.context.count("malformed")
            return
        text = html.unescape(self.TAG.sub(" ", text))
        for kind, pattern in self.PRIVATE:
            text, found = pattern.subn(f"[{kind.upper()}]", text)
            if found:
                self.context.count(f"redacted {kind}", found)
        text = " ".join(text.split())
        if len(text) < 20:
            self.context.count("too short")
            return
        yield review_id, {"sku": sku, "stars": int(stars), "date": day, "text": text}


def scrub_reviews(data: Path, output: Path) -> MapReduce:
    """Strip markup and contact details from the reviews, so that they can be shared."""
    return MapReduce(data / "reviews", Scrubber(), output_folder=output, writer=JsonLines(key="id"))


def fingerprint(text: str) -> str:
    plain = unicodedata.normalize("NFKD", text.casefold()).encode("ascii", "ignore").decode()
    plain = re.sub(r"[^a-z0-9]+", " ", plain).strip()
    return hashlib.md5(plain.encode("utf-8")).hexdigest()


class ByFingerprint(Mapper):
    def map(self, key, review):
        yield fingerprint(review["text"]), (review["date"], review["id"], review["sku"])


class Copies(Reducer):
    def reduce(self, digest, reviews):
        if len(reviews) == 1:
            return
        reviews.sort()
        _, original_id, original_sku = reviews[0]
        for day, review_id, sku in reviews[1:]:
            self.context.count("copies")
            yield review_id, {"copy_of": original_id, "date": day, "same_product": sku == original_sku}


def copied_reviews(data: Path, output: Path) -> MapReduce:
    """Find the reviews that repeat an earlier one, apart from case, accents and punctuation."""
    reader = Csv(delimiter="\t", quote=None, header=False, columns=["id", "sku", "stars", "date", "text"])
    return MapReduce(
        data / "reviews", ByFingerprint(), Copies(), output, reader=reader, skip_bad_records=10_000
    )


JOBS = [common_phrases, chapter_readability, product_sentiment, scrub_reviews, copied_reviews]
