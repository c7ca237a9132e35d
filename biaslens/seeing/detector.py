"""Which of a run's images show a phrase. Nothing here sees the classifier's scores.

An image's score is how much better the phrase fits it, or its best window, than the vocabulary's phrases usually do,
in their standard deviations. That needs no calibration for an encoder. Scores rank well, but where the matches end
differs from phrase to phrase, and an absent thing has best matches too. So the judge looks at a few.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from pathlib import Path

import numpy as np

from biaslens.core.records import Records
from biaslens.core.regions import STEPS, Regions
from biaslens.core.vectors import product, single, strided, unit
from biaslens.embeddings.bank import Bank
from biaslens.embeddings.cache import CachedEncoder
from biaslens.embeddings.index import PoolIndex
from biaslens.inputs.captions import Caption
from biaslens.inputs.images.decoding import USUAL_SIDE
from biaslens.seeing.judge import Judge
from biaslens.seeing.relevance import Relevance, distinct_group

LEAST_SCORE = 2.2
PRESENT = 2.7  # what the best matches must score, for the vectors alone to say that a thing is there
SAME_MEANING = 0.8  # the cosine between the directions of two phrases

_BY_CHANCE = 0.5  # how much the best of an image's windows outscores the whole image for a thing that is absent
_SHARE_OF_TOP = 0.7  # of the best matches' score, that a match needs
_SHARE_WITHOUT_WINDOWS = 0.6  # a whole image dilutes all but its main subject
_TOP_COUNT = 3
_TOP_SHARE = 0.01
_STEEPNESS = 3.0  # log odds for a unit of score
_UNAIDED = 2.0  # the same, where no judge corrects the cut-off
_FILLERS = ("a", "an", "the", "someone", "somebody")
_AFTER_A_NOUN = r"in|on|at|by|with|without|under|near|from|behind|among|against|and|or|that|\w+ing|\w\w+ed"
_ROUNDS = 3
_LOOKS = 16  # in a round
_FIRST = 5  # the best matches, which the judge always sees
CLEARLY = 1.0  # the judge's log odds for some image, for the thing to be there at all
_ON_DEMAND = 64  # images whose windows are computed at a time, where the run has none
_SAMPLE = 200
_CHUNK = 64
# Text without a meaning fits some pictures well, so only the text itself gives it away.
_NONSENSE = ("kdjfhs", "wpoeiru", "mznxbc vlkj", "jjhgfd", "trplk snorv", "83920", "ghuvnik", "fdsa rewq")


@dataclass(frozen=True)
class Detection:
    """For each of the rows that were searched."""

    log_odds: np.ndarray
    judged: int = 0  # how many images the judge saw


def top(scores: np.ndarray) -> np.ndarray:
    """The mean of the best few, along the first axis. They are a share of many, so it does not grow with the pool."""
    count = min(max(_TOP_COUNT, round(_TOP_SHARE * len(scores))), len(scores))
    return np.partition(scores, -count, axis=0)[-count:].mean(axis=0)


def class_word(label: str, titles: Mapping[str, str]) -> str:
    """A class in plain words: without a leading number or its synonyms."""
    title = titles[label].partition(",")[0] if label in titles else label
    return re.sub(r"^\d+[._ -]+(?=\D)", "", title).replace("_", " ")


def image_index(records: Records, folder: Path | None = None) -> PoolIndex:
    """With a row for each image: a multi-label run has several records for one."""
    return PoolIndex(records.embeddings[slice(None) if records.images is None else records.first_rows], folder)


class Detector:
    """Rows are those of the records. `titles` has words for labels, and `index` the vectors of the images."""

    def __init__(
        self,
        records: Records,
        bank: Bank,
        encoder: CachedEncoder,
        titles: Mapping[str, str],
        regions: Callable[[], Regions | None] = lambda: None,
        index: PoolIndex | None = None,
    ) -> None:
        self.records = records
        self.bank = bank
        self.encoder = encoder
        self.regions = regions
        self._titles = titles
        self._index = index
        self._class_directions: dict[int, np.ndarray] = {}

    @cached_property
    def index(self) -> PoolIndex:
        return image_index(self.records) if self._index is None else self._index

    def word(self, label: str) -> str:
        return class_word(label, self._titles)

    def directions(self, prompts: Sequence[str]) -> np.ndarray:
        """A row for each text, whose product with an image's vector is its score."""
        return (unit(self.encoder.embed_texts(prompts)) - self._any_text) / self._spread

    @cached_property
    def vocabulary(self) -> np.ndarray:
        """The directions of the bank's vocabulary."""
        return (self.bank.vocabulary.vectors - self._any_text) / self._spread

    @cached_property
    def phrases(self) -> np.ndarray:
        """The same, of unit length."""
        return unit(self.vocabulary)

    def class_direction(self, label: int) -> np.ndarray:
        """That of a class's name. Zero for the images that lack a label of a multi-label run."""
        if label not in self._class_directions:
            name = self.records.class_labels[label]
            lacks = self.records.lacks(name)
            self._class_directions[label] = self.directions([f"a photo of {self.word(name)}"])[0] * (not lacks)
        return self._class_directions[label]

    def past_class(self, directions: np.ndarray, label: int) -> np.ndarray:
        """Without what they share with the class's name, which would rank its clearest examples first."""
        own = unit(self.class_direction(label))
        return directions - np.multiply.outer(directions @ own, own)

    def scores(self, directions: np.ndarray, rows: np.ndarray, windows: np.ndarray | None = None) -> np.ndarray:
        """(rows, directions). `windows` are those of the rows, in place of the run's."""
        images = self.records.image_of[rows]
        if len(directions) == 1 and self._index is not None:
            scores = self.index.products(directions[0], images)[:, None]
        else:
            scores = product(self.records.embeddings, directions.T, rows)
        if windows is not None:
            images = np.arange(len(rows))
        elif regions := self.regions():
            windows = regions.windows
        for start in range(0, len(rows), _CHUNK) if windows is not None else ():
            part = slice(start, start + _CHUNK)
            best = window_scores(np.asarray(windows)[images[part]], directions).max(axis=1)
            scores[part] = np.maximum(scores[part], best - _BY_CHANCE)
        return scores

    def cut_off(self, scores: np.ndarray) -> np.ndarray:
        """The score that a match needs, by the vectors alone, along the first axis."""
        best = top(scores)
        share = _SHARE_OF_TOP if self.regions() else _SHARE_WITHOUT_WINDOWS
        return np.where(best >= PRESENT, np.maximum(LEAST_SCORE, share * best), scores.max(axis=0) + 1)

    def windows_on_demand(self, rows: np.ndarray, judge: Judge | None) -> np.ndarray | None:
        """Where the run keeps none, but its pictures are being looked at."""
        if judge is None or self.regions() or not self.encoder.has_windows:
            return None
        images, keys = zip(*(judge.pictures.keyed(row, USUAL_SIDE) for row in rows), strict=True)
        return self.encoder.embed_regions(images, keys)[1]

    def find(self, phrase: str, rows: np.ndarray, judge: Judge | None = None) -> Detection:
        """Among `rows`, one for each image."""
        direction = self.directions([query_prompt(phrase)])
        if self._is_nonsense(direction[0]):
            return Detection(np.full(len(rows), -np.inf, np.float32))
        directions, phrases, asked = self._by_class(direction, phrase, rows)
        scores = np.zeros(len(rows), np.float32)
        for which in np.unique(asked):
            scores[asked == which] = self.scores(directions[which], rows[asked == which])[:, 0]
        best = np.argsort(-scores, kind="stable")[:_ON_DEMAND]
        if (windows := self.windows_on_demand(rows[best], judge)) is not None:
            closer = self.scores(np.concatenate(directions), rows[best], windows)
            scores[best] = closer[np.arange(len(best)), asked[best]]
        if judge is None:
            margins = scores - self.cut_off(scores)
            group = distinct_group(self.index, self.records.image_of[rows], scores, margins > 0)
            return Detection(_UNAIDED * (margins if group is None else group))
        prior = _STEEPNESS * (scores - max(LEAST_SCORE, _SHARE_OF_TOP * top(scores)))

        def ask(places: np.ndarray) -> np.ndarray:
            verdicts = np.zeros(len(places), np.float32)
            for which in np.unique(asked[places]):
                own = asked[places] == which
                verdicts[own] = judge.answers(rows[places[own]], [phrases[which]])[:, 0]
            return verdicts

        return self._judged(rows, prior, ask)

    def _by_class(
        self, direction: np.ndarray, phrase: str, rows: np.ndarray
    ) -> tuple[list[np.ndarray], list[str], np.ndarray]:
        """The query as given and without each class that it names, and which of these each row is searched by."""
        directions, phrases = [direction], [phrase]
        asked = np.zeros(len(rows), int)
        image_of = self.records.image_of
        for label in self._classes_named(phrase):
            if unit(direction[0]) @ unit(self.class_direction(label)) >= SAME_MEANING:
                continue  # "scuba diving" is the class "diving", with nothing to look for past it
            asked[np.isin(image_of[rows], image_of[self.records.classes == label])] = len(directions)
            directions.append(unit(self.past_class(direction, label)) * np.linalg.norm(direction))
            phrases.append(_without(self._class_letters[label], phrase))
        return directions, phrases, asked

    def _judged(self, rows: np.ndarray, prior: np.ndarray, ask: Callable[[np.ndarray], np.ndarray]) -> Detection:
        """The judge sees the best matches and others all down the ranking, and then twice those most in doubt."""
        ranks = np.geomspace(min(_FIRST + 1, len(rows)), len(rows), _LOOKS - _FIRST).astype(int) - 1
        seen = np.argsort(-prior, kind="stable")[np.union1d(np.arange(min(_FIRST, len(rows))), ranks)]
        verdicts = ask(seen)
        if verdicts.max() < CLEARLY:
            return Detection(np.full(len(rows), -np.inf, np.float32), len(seen))
        sample = single(self.records.embeddings[strided(rows, _SAMPLE)])
        centre, reach = sample.mean(axis=0), max(np.sqrt(sample.var(axis=0).sum()), 1e-6)
        for round_ in range(1, _ROUNDS + 1):
            looks = (single(self.records.embeddings[rows[seen]]) - centre) / reach
            fit = Relevance.fitted(prior[seen], looks, verdicts)
            along = self.index.products(fit.direction, self.records.image_of[rows]) - centre @ fit.direction
            log_odds = fit.shift + fit.slope * prior + along / reach
            doubtful = np.argsort(np.abs(log_odds), kind="stable")[: len(seen) + _LOOKS]
            if round_ < _ROUNDS and len(doubtful := doubtful[~np.isin(doubtful, seen)][:_LOOKS]):
                seen = np.r_[seen, doubtful]
                verdicts = np.r_[verdicts, ask(doubtful)]
        log_odds[seen] = (log_odds[seen] + verdicts) / 2
        return Detection(log_odds, len(seen))

    def _classes_named(self, phrase: str) -> list[int]:
        """Those whose name is a part of the phrase, and not all of it. "Chainsaws" names "chain saw"."""
        words = [word for word in re.findall(r"\w+", phrase.casefold()) if word not in _FILLERS]
        parts = {"".join(words[start:end]) for start, end in combinations(range(len(words) + 1), 2)} - {"".join(words)}
        return [
            label
            for label, name in enumerate(self._class_letters)
            if len(name) > 2 and not parts.isdisjoint((name, f"{name}s", f"{name}es"))
        ]

    @cached_property
    def _class_letters(self) -> list[str]:
        return [re.sub(r"\W", "", self.word(label).casefold()) for label in self.records.class_labels]

    def _is_nonsense(self, direction: np.ndarray) -> bool:
        return bool(self._nonsense @ direction > (self.phrases @ direction).max() + 1e-3)

    @cached_property
    def _nonsense(self) -> np.ndarray:
        return unit(self.directions(list(map(query_prompt, _NONSENSE))).mean(axis=0))

    @cached_property
    def _any_text(self) -> np.ndarray:
        return self.bank.vocabulary.vectors.mean(axis=0)

    @cached_property
    def _spread(self) -> float:
        sample = single(strided(self.records.embeddings, _SAMPLE))
        return max(float((sample @ self.bank.vocabulary.vectors.T).std(axis=1).mean()), 1e-6)


def _without(letters: str, phrase: str) -> str:
    """With "something" for a class's name. Asked for the name, the judge would pass only the clearest examples.

    A name that qualifies another noun, as in "a church tower", stays.
    """
    name, ends = rf"\b{'[ -]?'.join(letters)}", rf"\b(?!\s+(?!({_AFTER_A_NOUN})\b)\w)"
    phrase = re.sub(rf"(^|\b(an?|the) ){name}{ends}", "something", phrase.casefold())
    return re.sub(rf"{name}e?s{ends}", "things", re.sub(name + ends, "thing", phrase))


def window_scores(windows: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """(images, windows, directions)."""
    flat = windows.reshape(-1, windows.shape[2]).astype(np.float32)
    return (flat @ (directions.T / STEPS)).reshape(*windows.shape[:2], -1)


def query_prompt(phrase: str) -> str:
    """A photo "of" a thing is one that is mainly of it, and a query means any that has it."""
    prompt = Caption(phrase).prompt
    if re.search(r"\b(photo|picture|image)", prompt):
        return prompt
    return f"a photo {'with' if phrase.startswith(('a ', 'an ')) else 'of'} {phrase}"
