"""Generates the made-up inputs of the ordinary jobs, the same on every run.

`prepare(cache, scale)` returns the `data` folder that a job is given. Each folder in it has four UTF-8
files, of about 60 MB in all at scale 1. The function named here describes the layout.

    access/*.log      access_log    a web server's log
    app/*.log         app_log       an application's log, with tracebacks
    sales/*.csv       sales         a row for each product sold
    orders/*.jsonl    orders        a web shop's orders, with nested items
    books/*.txt       books         wrapped prose
    reviews/*.tsv     reviews       a product review on each line
    readings/*.csv    readings      weather stations
    telemetry/*.txt   telemetry     factory machines, as name=value fields
    products.csv      write_products    a small table to look products up in

Times start on 2026-03-01 and rise through the files of a folder. The logs and sensors cover about four
weeks at any scale, and the sales, orders and reviews about a year. One record in 2,000 is damaged.
"""

import csv
import hashlib
import json
import tempfile
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from functools import cache
from itertools import accumulate, count
from math import pi, sin
from pathlib import Path
from random import Random
from textwrap import wrap
from typing import NamedTuple, TypeVar
from urllib.parse import quote_plus

T = TypeVar("T")

INPUT_BYTES = 60_000_000
FILES = 4
DAMAGED = 1 / 2000
START = datetime(2026, 3, 1)

COMMON_WORDS = """the of and to a in that it was is for with as on he she they you not but at by this had
have from we were be or an all my so one there what when very would out up about more no if time like just
good great don't it's little old day house water never well work back long love bad price quality
excellent poor perfect broke terrible recommend easy disappointed happy cheap slow fast returned"""
FOREIGN_WORDS = "café naïve über façade señor Zürich déjà smörgåsbord straße résumé"
NAMES = ["Anna", "Ben", "Chloé", "David", "Elena", "Femi", "Grace", "Hiro", "José", "Mei", "Omar", "Zoë"]
SURNAMES = ["Smith", "Müller", "García", "O'Brien", "Chen", "Patel", "Nowak", "Okafor", "Jones", "Rossi"]
CATEGORIES = ["Books", "Electronics", "Garden", "Grocery", "Home & Kitchen", "Sports", "Toys", "Clothing"]
PLACES = [
    ("US", "New York", "USD"),
    ("US", "Chicago", "USD"),
    ("US", "Austin", "USD"),
    ("GB", "London", "GBP"),
    ("GB", "Leeds", "GBP"),
    ("DE", "Berlin", "EUR"),
    ("DE", "München", "EUR"),
    ("FR", "Paris", "EUR"),
    ("ES", "Málaga", "EUR"),
    ("CA", "Toronto", "CAD"),
]
AGENTS = [
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/133.0.0.0 "
    "Safari/537.36",
    "Mozilla/5.0 (iPhone; CPU iPhone OS 18_3 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) "
    "Version/18.3 Mobile/15E148 Safari/604.1",
    "Mozilla/5.0 (Linux; Android 14; Pixel 8) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/132.0.0.0 "
    "Mobile Safari/537.36",
    "Mozilla/5.0 (X11; Linux x86_64; rv:135.0) Gecko/20100101 Firefox/135.0",
    "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)",
    "curl/8.5.0",
    "python-requests/2.32.3",
    "-",
]


class Product(NamedTuple):
    sku: str
    name: str
    category: str
    price: float


def skewed(rng: Random, items: Sequence[T]) -> T:
    """Pick an item, the early ones far more often than the late ones."""
    return items[int(len(items) * rng.random() ** 3)]


def cut_short(rng: Random, line: str) -> str:
    """Return the line, or now and then only its start, as a crashed writer leaves it."""
    if rng.random() < DAMAGED:
        return line[: rng.randrange(5, len(line) - 1)]
    return line


def times(records: float, days: int) -> Iterator[datetime]:
    """Yield rising times without end, at a pace of so many records in so many days."""
    step = timedelta(days=days) / records
    return (START + step * number for number in count())


@cache
def vocabulary() -> tuple[list[str], list[float]]:
    """Return about 35,000 words and their cumulative weights by Zipf's law. Rare words are invented."""
    rng = Random("words")
    onsets = "b br c ch d f g h l m n p pl r s st t th v w"
    rhymes = "a e i o u an er in or el"
    syllables = [onset + rhyme for onset in onsets.split() for rhyme in rhymes.split()]
    invented = [
        "".join(rng.choices(syllables, k=rng.choice([1, 2, 2, 3]))) + rng.choice(["", "", "s", "ed", "ing"])
        for _ in range(50_000)
    ]
    words = list(dict.fromkeys(COMMON_WORDS.split() + invented[:300] + FOREIGN_WORDS.split() + invented))
    return words, list(accumulate(1 / (rank + 2) for rank in range(len(words))))


def sentence(rng: Random) -> str:
    known, weights = vocabulary()
    words = rng.choices(known, cum_weights=weights, k=rng.randint(4, 24))
    if rng.random() < 0.25:
        words[rng.randrange(len(words))] = f"{rng.choice(NAMES)} {rng.choice(SURNAMES)}"
    if rng.random() < 0.05:
        words[rng.randrange(len(words))] = str(rng.randint(2, 2026))
    if len(words) > 9:
        words[rng.randrange(2, len(words) - 2)] += rng.choice(",,,,;")
    text = " ".join(words)
    return text[0].upper() + text[1:] + rng.choice(".......?!")


@cache
def products() -> list[Product]:
    rng = Random("products")
    kinds = ["Mug", "Lamp", "Cable", "Novel", "Kettle", "Jacket", "Puzzle", "Racket", "Café Blend", "Hose"]
    styles = ["Classic", "Deluxe", "Eco", "Compact", "Pro", "Vintage"]
    sizes = ["", "", "", ", large", ", set of 2", ' 12"']
    return [
        Product(
            sku=f"SKU-{number:05}",
            name=f"{rng.choice(styles)} {rng.choice(kinds)}{rng.choice(sizes)}",
            category=rng.choice(CATEGORIES),
            price=int(rng.lognormvariate(3, 1)) + 0.99,
        )
        for number in range(1, 5001)
    ]


def write_products(path: Path) -> None:
    """Write a CSV file of the 5,000 products that sales, orders and reviews name, at every scale.

    sku,name,category,brand,list_price,unit_cost
    SKU-00001,"Eco Mug, large",Garden,Müller,14.99,8.12
    """
    rng = Random("costs")
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["sku", "name", "category", "brand", "list_price", "unit_cost"])
        for sku, name, category, price in products():
            cost = price * rng.uniform(0.4, 0.85)
            writer.writerow([sku, name, category, rng.choice(SURNAMES), f"{price:.2f}", f"{cost:.2f}"])


def access_log(rng: Random, size: int) -> Iterator[str]:
    """Yield nginx's combined log format, with the request's seconds at the end. This is one line:

    10.3.7.21 - user412 [01/Mar/2026:00:00:09 +0000] "GET /products/17?utm_source=email HTTP/1.1" 200 5120
    "https://www.google.com/" "Mozilla/5.0 (X11; ...) Firefox/135.0" 0.043

    The user, the referrer, the agent and the size (of a 304) may be `-`. Paths are /, /cart, /checkout,
    /login, /products/N, /search?q=WORDS&page=N (percent-encoded), /api/v1/orders/N, /api/v1/users/N/cart,
    /static/..., and /wp-login.php. Damage: a line is cut short, or its request is `-`.
    """
    visitors = [
        (
            f"10.{rng.randrange(256)}.{rng.randrange(256)}.{rng.randrange(1, 255)}",
            f"user{number}" if rng.random() < 0.3 else "-",
            skewed(rng, AGENTS),
        )
        for number in range(size // 3000 + 10)
    ]
    words = vocabulary()[0][300:3000]
    referrers = ["-", "https://shop.example.com/", "https://www.google.com/", "https://news.example.org/a/7"]
    assets = ["app.js", "site.css", "img/logo.png", "img/hero.jpg", "fonts/inter.woff2"]
    statuses = [200] * 85 + [304] * 5 + [301, 302, 302, 401, 403, 404, 404, 404, 500, 503]
    active = rng.choices(visitors, k=20)
    for when in times(size / 220, days=28):
        if rng.random() < 0.2:
            active[rng.randrange(len(active))] = skewed(rng, visitors)
        address, user, agent = rng.choice(active)
        status = rng.choice(statuses)
        kind = rng.random()
        if kind < 0.3:
            query = rng.choice(["", "", "", "?utm_source=email", "?utm_source=ads&utm_campaign=spring"])
            target = f"GET /products/{skewed(rng, range(1, 5001))}{query}"
        elif kind < 0.55:
            target = f"GET /static/{rng.choice(assets)}"
        elif kind < 0.67:
            terms = " ".join(skewed(rng, words) for _ in range(rng.randint(1, 2)))
            target = f"GET /search?q={quote_plus(terms)}&page={skewed(rng, range(1, 6))}"
        elif kind < 0.75:
            target = f"{rng.choice(['GET', 'GET', 'PUT', 'DELETE'])} /api/v1/orders/{rng.randrange(10**6)}"
        elif kind < 0.82:
            target = f"{rng.choice(['GET', 'POST'])} /api/v1/users/{rng.randrange(50_000)}/cart"
        elif kind < 0.995:
            target = rng.choice(["GET /", "GET /", "GET /cart", "POST /checkout", "POST /login"])
        else:
            target, status = "GET /wp-login.php", 404
        request = "-" if rng.random() < DAMAGED else f"{target} HTTP/1.1"
        sent = "-" if status == 304 else int(rng.lognormvariate(8.5, 1.2))
        yield cut_short(
            rng,
            f'{address} - {user} [{when:%d/%b/%Y:%H:%M:%S} +0000] "{request}" {status} {sent} '
            f'"{rng.choice(referrers)}" "{agent}" {rng.lognormvariate(-3, 1):.3f}',
        )


def app_log(rng: Random, size: int) -> Iterator[str]:
    """Yield a Python service's log: time, level (padded to 7), [service], logger, a dash and the message.

    2026-03-01 00:00:04,838 INFO    [billing] app.http - request done request_id=9f3c01ab user=412 ...

        level    logger     message
        INFO     app.http   request done request_id=HEX user=N status=N duration_ms=N
        DEBUG    app.cache  cache hit key=product:N (or miss)
        INFO     app.db     query on TABLE took 12.5ms rows=N
        INFO     app.auth   login ok for 'Zoë Müller' from ADDRESS
        WARNING  app.auth   login failed for 'Zoë Müller' from ADDRESS
        WARNING  app.queue  retrying job N (attempt N/5)
        ERROR    app.http   unhandled error request_id=HEX

    A traceback of several lines follows each ERROR, and ends in `Type: message`. A name may have an
    apostrophe, which is not escaped. Damage: cut short.
    """
    services = ["api", "checkout", "search", "billing", "inventory", "mailer"]
    tables = ["orders", "users", "products", "payments"]
    functions = ["handle", "dispatch", "load_cart", "charge", "reserve", "render"]
    errors = [
        "KeyError: 'sku_{}'",
        "TimeoutError: no answer after {} ms",
        "ValueError: invalid amount: '{} €'",
        "psycopg.OperationalError: connection {} was closed",
    ]
    for when in times(size / 110, days=28):
        kind = rng.random()
        if kind < 0.5:
            level, logger = "INFO", "http"
            message = (
                f"request done request_id={rng.getrandbits(32):08x} user={skewed(rng, range(1, 50_000))} "
                f"status={skewed(rng, [200, 200, 200, 200, 200, 201, 204, 404])} "
                f"duration_ms={int(rng.lognormvariate(4, 1))}"
            )
        elif kind < 0.7:
            level, logger = "DEBUG", "cache"
            message = f"cache {skewed(rng, ['hit', 'miss'])} key=product:{skewed(rng, range(1, 5001))}"
        elif kind < 0.87:
            level, logger = "INFO", "db"
            took = rng.lognormvariate(2, 1.3)
            message = f"query on {rng.choice(tables)} took {took:.1f}ms rows={skewed(rng, range(500))}"
        elif kind < 0.95:
            level, outcome = skewed(rng, [("INFO", "ok"), ("WARNING", "failed")])
            logger = "auth"
            address = f"10.0.{skewed(rng, range(40))}.{skewed(rng, range(1, 255))}"
            message = f"login {outcome} for '{rng.choice(NAMES)} {rng.choice(SURNAMES)}' from {address}"
        elif kind < 0.98:
            level, logger = "WARNING", "queue"
            message = f"retrying job {rng.randrange(10**5)} (attempt {skewed(rng, range(1, 6))}/5)"
        else:
            level, logger = "ERROR", "http"
            message = f"unhandled error request_id={rng.getrandbits(32):08x}\n"
            message += "Traceback (most recent call last):\n"
            for name in rng.sample(functions, rng.randint(2, 4)):
                message += f'  File "/srv/app/{name}.py", line {rng.randrange(20, 200, 30)}, in {name}\n'
                message += "    result = step(request)\n"
            message += rng.choice(errors).format(rng.randrange(5000))
        stamp = when.isoformat(" ", "milliseconds").replace(".", ",")
        yield cut_short(rng, f"{stamp} {level:7} [{skewed(rng, services)}] app.{logger} - {message}")


SALES_HEADER = (
    "order_id,date,customer_id,store,country,channel,sku,product,category,quantity,unit_price,discount"
)


def sales(rng: Random, size: int) -> Iterator[str]:
    """Yield CSV rows under SALES_HEADER, one to four in a row for each order. Prices are in dollars.

    1000001,2026-03-01,C000412,München,DE,web,SKU-00017,"Eco Mug, large",Garden,2,14.99,0.10

    The channel is web, store, app or phone. A guest has no customer_id, a return has a negative quantity,
    and the discount is a fraction, or empty. Damage: a price of `N/A` or like `$14.99`, or no quantity.
    Every row has all its cells.
    """
    customers = range(1, size // 1500 + 10)
    for order, when in enumerate(times(size / 218, days=365), 1_000_001):
        country, city, _ = rng.choice(PLACES)
        customer = f"C{skewed(rng, customers):06}" if rng.random() < 0.92 else ""
        channel = skewed(rng, ["web", "store", "app", "phone"])
        start = f"{order},{when.date()},{customer},{city},{country},{channel}"
        rows = []
        for _ in range(rng.randint(1, 4)):
            sku, name, category, list_price = skewed(rng, products())
            if "," in name or '"' in name:
                name = '"' + name.replace('"', '""') + '"'
            quantity = "-1" if rng.random() < 0.03 else str(skewed(rng, range(1, 9)))
            price = f"{list_price:.2f}"
            if rng.random() < DAMAGED:
                quantity, price = rng.choice([(quantity, "N/A"), (quantity, f"${price}"), ("", price)])
            discount = skewed(rng, ["", "0.05", "0.10", "0.25"])
            rows.append(f"{start},{sku},{name},{category},{quantity},{price},{discount}")
        yield "\n".join(rows)


def orders(rng: Random, size: int) -> Iterator[str]:
    """Yield a JSON object for each order. This is one line:

    {"id": "ord_0000001", "created_at": "2026-03-01T00:03:10Z", "status": "delivered", "currency": "EUR",
    "customer": {"id": 412, "name": "Zoë Müller", "email": "user412@example.com", "tier": "gold"},
    "items": [{"sku": "SKU-00017", "qty": 2, "price": 14.99}], "payment": "card",
    "shipping": {"country": "DE", "city": "München", "cost": 4.95}, "coupon": "SPRING10"}

    The status is delivered, shipped, pending, cancelled or refunded; the currency USD, GBP, EUR or CAD; the
    tier basic, silver, gold or null; the payment card, paypal, invoice or gift_card. Most orders have no
    `coupon` field, and `shipping` is null for one that is picked up. Damage: cut short, so not JSON.
    """
    customers = range(1, size // 2000 + 10)
    for number, when in enumerate(times(size / 405, days=365), 1):
        customer = skewed(rng, customers)
        country, city, currency = PLACES[customer % len(PLACES)]
        shipping = {"country": country, "city": city, "cost": rng.choice([0, 4.95, 9.5])}
        basket = [skewed(rng, products()) for _ in range(skewed(rng, range(1, 8)))]
        order = {
            "id": f"ord_{number:07}",
            "created_at": when.isoformat(timespec="seconds") + "Z",
            "status": skewed(rng, ["delivered", "shipped", "pending", "cancelled", "refunded"]),
            "currency": currency,
            "customer": {
                "id": customer,
                "name": f"{NAMES[customer % len(NAMES)]} {SURNAMES[customer // 7 % len(SURNAMES)]}",
                "email": f"user{customer}@example.{['com', 'org', 'net'][customer % 3]}",
                "tier": [None, "basic", "basic", "basic", "silver", "silver", "gold"][customer % 7],
            },
            "items": [{"sku": p.sku, "qty": skewed(rng, range(1, 5)), "price": p.price} for p in basket],
            "payment": skewed(rng, ["card", "paypal", "invoice", "gift_card"]),
            "shipping": shipping if rng.random() < 0.9 else None,
        }
        if rng.random() < 0.2:
            order["coupon"] = rng.choice(["SPRING10", "WELCOME15", "VIP20", "FREESHIP"])
        yield cut_short(rng, json.dumps(order, ensure_ascii=False))


def books(rng: Random, size: int) -> Iterator[str]:
    """Yield prose wrapped at 72 columns, with an empty line after each paragraph and `CHAPTER N` headings.

    It has capitals, punctuation, numbers, people's names, accents, and speech in curly quotes. The common
    words are English and the rest invented, in random order. Nothing is damaged.
    """
    for chapter in count(1):
        yield f"CHAPTER {chapter}\n"
        for _ in range(rng.randint(20, 80)):
            paragraph = " ".join(sentence(rng) for _ in range(rng.randint(1, 8)))
            if rng.random() < 0.15:
                paragraph = f"“{sentence(rng)}” said {rng.choice(NAMES)}. {paragraph}"
            yield "\n".join(wrap(paragraph, 72, break_on_hyphens=False)) + "\n"


def reviews(rng: Random, size: int) -> Iterator[str]:
    """Yield five fields between tabs, with no header or quoting: id, SKU, stars (1 to 5), date and text.

    R0000001<TAB>SKU-00017<TAB>4<TAB>2026-03-01<TAB>Great price, and it was easy. #bargain

    Some texts have `<br />`, `&amp;`, a hashtag, an @name, a URL, an email address, a phone number or an
    emoji. About 3% repeat an earlier text, at times in capitals. Damage: cut short.
    """
    extras = ["#bargain", "#fail", "#GiftIdea", "@support", "👍", "<br />", "<b>Wow</b>", "Q&amp;A"]
    recent = [sentence(rng) for _ in range(200)]
    for number, when in enumerate(times(size / 320, days=365), 1):
        if rng.random() < 0.03:
            text = rng.choice(recent)
            if rng.random() < 0.3:
                text = text.upper()
        else:
            parts = [sentence(rng) for _ in range(rng.randint(1, 5))]
            if rng.random() < 0.3:
                parts.insert(rng.randint(1, len(parts)), rng.choice(extras))
            if rng.random() < 0.06:
                n = rng.randrange(100)
                contacts = [f"https://example.com/p/{n}", f"user{n}@example.org", f"202-555-01{n:02}"]
                parts.append(rng.choice(contacts))
            text = " ".join(parts)
            recent[rng.randrange(len(recent))] = text
        stars = skewed(rng, [5, 4, 3, 1, 2])
        yield cut_short(rng, f"R{number:07}\t{skewed(rng, products()).sku}\t{stars}\t{when.date()}\t{text}")


READINGS_HEADER = "timestamp,station,site,temperature,humidity,pressure,wind_speed,wind_dir,battery,status"


def readings(rng: Random, size: int) -> Iterator[str]:
    """Yield CSV rows under READINGS_HEADER, from 200 weather stations in random order.

    2026-03-01T00:00:03,WS-017,Málaga,11.42,63.5,1013.2,3.4,270,3.91,OK

    The units are °C, percent, hPa, m/s, degrees and volts. The status is OK, LOW_BATT or FAULT. A FAULT has
    the temperature -999, and 1% of humidities are empty. Damage: a temperature of `ERR`, or none.
    Every row has all its cells.
    """
    for when in times(size / 68, days=28):
        station = rng.randrange(200)
        warmth = sin((when.hour - 9) * pi / 12)
        temperature = f"{4 + station % 17 + 6 * warmth + rng.gauss(0, 1.5):.2f}"
        humidity = f"{65 - 15 * warmth + rng.uniform(-18, 18):.1f}" if rng.random() < 0.99 else ""
        battery = 4.2 - (when - START).days * (station % 9) * 0.004 - rng.random() * 0.05
        status = "LOW_BATT" if battery < 3.4 else "OK"
        if rng.random() < 0.004:
            temperature, status = "-999", "FAULT"
        elif rng.random() < DAMAGED:
            temperature = rng.choice(["ERR", ""])
        yield (
            f"{when.isoformat(timespec='seconds')},WS-{station:03},{PLACES[station % len(PLACES)][1]},"
            f"{temperature},{humidity},{rng.gauss(1013, 7):.1f},{rng.weibullvariate(5, 2):.1f},"
            f"{rng.randrange(360)},{battery:.2f},{status}"
        )


def telemetry(rng: Random, size: int) -> Iterator[str]:
    """Yield seconds since 1970, plant/line/machine, and name=value fields, from 240 machines.

    1772323204 plant-2/line-3/m117 state=run rpm=1480 temp=71.3 ax=0.031 ay=-0.120 az=0.981 kwh=1042.77

    The state is run, idle or fault, and lasts a while. A fault adds a field such as `code=E12`. `temp` is
    in °C, the accelerations are in g, and `kwh` is a meter that rises, and rarely starts again from zero.
    Damage: cut short.
    """
    machines = [f"plant-{number // 60 + 1}/line-{number // 12 % 5 + 1}/m{number:03}" for number in range(240)]
    states = ["run"] * len(machines)
    meters = [rng.uniform(0, 5000) for _ in machines]
    epoch = datetime(1970, 1, 1)
    for when in times(size / 98, days=28):
        number = rng.randrange(len(machines))
        if rng.random() < 0.1:
            states[number] = rng.choices(["run", "idle", "fault"], [75, 20, 5])[0]
        state = states[number]
        running = state == "run"
        meters[number] += rng.uniform(1, 3) if running else 0.05
        if rng.random() < 0.0002:
            meters[number] = 0
        shake = 0.1 + number % 7 * 0.04 if running else 0.01
        line = (
            f"{int((when - epoch).total_seconds())} {machines[number]} state={state} "
            f"rpm={rng.randint(1400, 1560) if running else 0} temp={rng.gauss(70 if running else 40, 6):.1f} "
            f"ax={rng.gauss(0, shake):.3f} ay={rng.gauss(0, shake):.3f} az={rng.gauss(1, shake):.3f} "
            f"kwh={meters[number]:.2f}"
        )
        if state == "fault":
            line += f" code=E{skewed(rng, range(10, 30))}"
        yield cut_short(rng, line)


class Input(NamedTuple):
    folder: str
    extension: str
    records: Callable[[Random, int], Iterator[str]]
    header: str | None = None


INPUTS = [
    Input("access", "log", access_log),
    Input("app", "log", app_log),
    Input("sales", "csv", sales, SALES_HEADER),
    Input("orders", "jsonl", orders),
    Input("books", "txt", books),
    Input("reviews", "tsv", reviews),
    Input("readings", "csv", readings, READINGS_HEADER),
    Input("telemetry", "txt", telemetry),
]


def write_input(source: Input, data: Path, size: int) -> None:
    """Write about `size` bytes of one input into its folder under `data`."""
    folder = data / source.folder
    folder.mkdir()
    records = source.records(Random(source.folder), size)
    for number in range(1, FILES + 1):
        with (folder / f"{source.folder}-{number}.{source.extension}").open("wb") as file:
            if source.header:
                file.write(f"{source.header}\n".encode())
            written = 0
            while written < size / FILES:
                written += file.write(f"{next(records)}\n".encode())


def prepare(cache_folder: Path, scale: float) -> Path:
    """Return the folder of the inputs at this scale, and generate it if the cache lacks it.

    Its name has a digest of this file, so that a changed generator never meets old data.
    """
    version = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:8]
    data = cache_folder.resolve() / f"scale-{scale:g}-{version}"
    if data.exists():
        return data
    cache_folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache_folder) as scratch:
        draft = Path(scratch) / "data"
        draft.mkdir()
        write_products(draft / "products.csv")
        for source in INPUTS:
            write_input(source, draft, int(INPUT_BYTES * scale))
        try:
            draft.rename(data)
        except OSError:
            # Another run may have generated the same inputs meanwhile.
            if not data.exists():
                raise
    return data
