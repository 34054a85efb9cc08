"""Prints random cases of decimal arithmetic, each with the result that the manual gives for it.

It works on Python's exact fractions and shares no code with Gale. Usage: oracle.py KIND SEED COUNT
"""

import decimal
import math
import random
import sys
from fractions import Fraction

DIGITS = 38
ERROR = "error"
ROUNDINGS = {
    "half-up": decimal.ROUND_HALF_UP,
    "half-even": decimal.ROUND_HALF_EVEN,
    "floor": decimal.ROUND_FLOOR,
    "ceiling": decimal.ROUND_CEILING,
    "down": decimal.ROUND_DOWN,
}
decimal.getcontext().prec = 200


def spelt(units, scale):
    return f"{decimal.Decimal(units).scaleb(-scale):f}"


def scale_of(text):
    return len(text.partition(".")[2])


def exact(value, scale):
    """The value at the largest scale up to this one at which it fits."""
    for places in range(min(scale, DIGITS), -1, -1):
        units = value * 10**places
        if units.denominator == 1 and abs(units) < 10**DIGITS:
            return spelt(int(units), places)
    return ERROR


def quotient(value, scale):
    for places in range(scale, DIGITS + 1):
        if (found := exact(value, places)) != ERROR:
            return found
    room = [it for it in range(DIGITS + 1) if abs(value) * 10**it < 10**DIGITS]
    if not room:
        return ERROR
    enough = [it for it in room if it >= max(16, scale) and abs(value) * 10**it >= 10**15]
    places = min(enough, default=room[-1])
    return exact(round(value, places), places)


def rounded(text, places, way):
    unit = decimal.Decimal(1).scaleb(-places)
    value = Fraction(decimal.Decimal(text).quantize(unit, ROUNDINGS[way]))
    units = int(value * 10 ** max(places, 0))
    return spelt(units, max(places, 0)) if abs(units) < 10**DIGITS else ERROR


def number(widest=DIGITS):
    """Most are near an edge: all nines, a power of two or five, or a tie."""
    length = random.choice([1, 2, 4, random.randint(1, widest), widest - 1, widest])
    units = random.choice(
        [
            random.randrange(10**length),
            random.randrange(10**length),
            10**length - 1,
            random.choice([2, 5, 10]) ** random.randrange(length),
            random.randrange(10 ** (length - 1)) * 10 + 5,
        ]
    )
    scale = random.choice([0, 2, 2, random.randint(0, widest)])
    return spelt(random.choice([1, -1]) * units, scale)


def expression():
    a, b = number(), number()
    x, y, scales = Fraction(a), Fraction(b), [scale_of(a), scale_of(b)]
    places, way = random.choice([-38, -2, 0, 1, 2, 20, 38]), random.choice(list(ROUNDINGS))
    cases = {
        "a + b": lambda: exact(x + y, max(scales)),
        "a - b": lambda: exact(x - y, max(scales)),
        "a * b": lambda: exact(x * y, sum(scales)),
        "a / b": lambda: quotient(x / y, scales[0]) if y else ERROR,
        "a % b": lambda: exact(x - y * math.trunc(x / y), max(scales)) if y else ERROR,
        "[a < b, a == b]": lambda: f"[{x < y},{x == y}]".lower(),
        f"round(a, {places}, '{way}')": lambda: rounded(a, places, way),
    }
    text = random.choice([*cases, *list(cases)[:4]])
    return [text, a, b, cases[text]()]


def quantile(texts, share):
    texts = sorted(texts, key=lambda it: (Fraction(it), scale_of(it)))
    below, past = divmod(share * (len(texts) - 1), 1)
    if not past:
        return texts[below]
    low, high = texts[below : below + 2]
    value = Fraction(low) + (Fraction(high) - Fraction(low)) * past
    scales = range(max(scale_of(low), scale_of(high)), DIGITS + 1)
    return next(found for it in scales if (found := exact(value, it)) != ERROR)


def window():
    """The values, and then their sum, avg, min, max, median and quantile 0.95."""
    texts = [number(16) for _ in range(random.randint(1, 30))]
    total, scale = sum(map(Fraction, texts)), max(map(scale_of, texts))
    ordered = sorted(texts, key=lambda it: (Fraction(it), it))
    results = [exact(total, scale), quotient(total / len(texts), scale), ordered[0], ordered[-1]]
    results += [quantile(texts, Fraction(share)) for share in ["0.5", "0.95"]]
    return [" ".join(texts), " ".join(results)]


if __name__ == "__main__":
    kind, seed, count = sys.argv[1:]
    random.seed(int(seed))
    for _ in range(int(count)):
        print(*{"expression": expression, "window": window}[kind](), sep="\t")
