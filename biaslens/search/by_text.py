"""Which images a text asks for. The detector ranks them, and the judge, if there is one, says where the matches end."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from biaslens.core.vectors import single, strided, unit
from biaslens.embeddings.index import PoolIndex
from biaslens.inputs.captions import Caption
from biaslens.search.language import Request, says_nothing, without_class
from biaslens.search.matches import Matches
from biaslens.seeing.detector import CLEARLY, LEAST_SCORE, SAME_MEANING, SHARE_OF_TOP, Detector, top
from biaslens.seeing.judge import Judge
from biaslens.seeing.relevance import distinct_group, expected_f1, fitted_relevance

_CLEAR = 0.5  # the F1 that the matches must be expected to have
_CERTAIN = 20.0  # log odds
_STEEPNESS = 3.0  # log odds for a unit of score
_UNAIDED = 2.0  # the same, where no judge corrects the cut-off
_ROUNDS = 3
_LOOKS = 16  # in a round
_FIRST = 5  # the best matches, which the judge always sees
_ON_DEMAND = 64  # the best matches, whose windows are computed where the run has none
_SAMPLE = 200
_FILLERS = ("a", "an", "the", "someone", "somebody")
# Text without a meaning fits some pictures well, so only the text itself gives it away.
_NONSENSE = ("kdjfhs", "wpoeiru", "mznxbc vlkj", "jjhgfd", "trplk snorv", "83920", "ghuvnik", "fdsa rewq")


@dataclass(frozen=True)
class _Detection:
    log_odds: np.ndarray  # that each row shows a phrase
    judged: int = 0  # how many images the judge saw


class TextSearch:
    """Answers parsed queries. If a phrase names a measure, `measured` gives how far each row is past its limit."""

    def __init__(self, detector: Detector, index: PoolIndex, measured: Callable[[str], np.ndarray | None]) -> None:
        self._detector, self._records = detector, detector.records
        self._index = index
        self._measured = measured

    def matches(self, request: Request, rows: np.ndarray, judge: Judge | None) -> Matches:
        """The matches among `rows`, which has one for each image."""
        nothing = np.full(len(self._records), -np.inf)

        def find(phrase: str) -> _Detection:
            if (excess := self._measured(phrase)) is not None:
                return _Detection(excess + np.where(excess > 0, _CERTAIN, -_CERTAIN))
            if says_nothing(phrase) or self._is_nonsense(direction := self._detector.directions([_prompt(phrase)])):
                return _Detection(nothing)
            found = self._detected(phrase, direction, rows, judge)
            return replace(found, log_odds=self._records.by_image(found.log_odds, rows, -np.inf))

        wanted = list(map(find, request.wanted))
        shown = np.max([each.log_odds for each in wanted], axis=0) if wanted else -nothing
        unwanted = {phrase: find(phrase) for phrase in request.unwanted} if shown[rows].max() > 0 else {}
        ruled_out = np.max([nothing, *(each.log_odds for each in unwanted.values())], axis=0)
        log_odds = np.minimum(shown, -ruled_out)
        return Matches(
            inside=log_odds > 0,
            score=log_odds,
            excluded=ruled_out > 0 if unwanted else None,
            unseen=tuple(phrase for phrase, each in unwanted.items() if each.log_odds.max() <= 0),
            is_clear=expected_f1(log_odds[rows]) >= _CLEAR,
            judged=sum(each.judged for each in [*wanted, *unwanted.values()]),
        )

    def _detected(self, phrase: str, direction: np.ndarray, rows: np.ndarray, judge: Judge | None) -> _Detection:
        detector = self._detector
        directions, phrases, asked = self._by_class(phrase, direction, rows)
        scores = np.zeros(len(rows), np.float32)
        for which in np.unique(asked):
            scores[asked == which] = detector.scores(directions[which], rows[asked == which])[:, 0]
        if judge is None:
            margins = scores - detector.cut_off(scores)
            group = distinct_group(self._index, self._records.image_of[rows], scores, margins > 0)
            return _Detection(_UNAIDED * (margins if group is None else group))
        best = np.argsort(-scores, kind="stable")[:_ON_DEMAND]
        if (windows := detector.windows_on_demand(rows[best], judge)) is not None:
            closer = detector.scores(np.concatenate(directions), rows[best], windows)
            scores[best] = closer[np.arange(len(best)), asked[best]]

        def ask(places: np.ndarray) -> np.ndarray:
            verdicts = np.zeros(len(places), np.float32)
            for which in np.unique(asked[places]):
                own = asked[places] == which
                verdicts[own] = judge.answers(rows[places[own]], [phrases[which]])[:, 0]
            return verdicts

        return self._judged(rows, _STEEPNESS * (scores - max(LEAST_SCORE, SHARE_OF_TOP * top(scores))), ask)

    def _by_class(
        self, phrase: str, direction: np.ndarray, rows: np.ndarray
    ) -> tuple[list[np.ndarray], list[str], np.ndarray]:
        """A phrase's directions and texts, as given and without each class that it names; and which each row gets."""
        detector, image_of = self._detector, self._records.image_of
        directions, phrases = [direction], [phrase]
        asked = np.zeros(len(rows), int)
        for label in self._classes_named(phrase):
            if unit(direction[0]) @ unit(detector.class_direction(label)) >= SAME_MEANING:
                continue  # "scuba diving" is the class "diving", with nothing to look for past it
            asked[np.isin(image_of[rows], image_of[self._records.classes == label])] = len(directions)
            directions.append(unit(detector.past_class(direction, label)) * np.linalg.norm(direction))
            phrases.append(without_class(self._class_letters[label], phrase))
        return directions, phrases, asked

    def _judged(self, rows: np.ndarray, prior: np.ndarray, ask: Callable[[np.ndarray], np.ndarray]) -> _Detection:
        """The `prior` log odds, corrected by the judge's verdicts on a few of the rows.

        It sees the best matches and others all down the ranking, and then twice those most in doubt.
        """
        ranks = np.geomspace(min(_FIRST + 1, len(rows)), len(rows), _LOOKS - _FIRST).astype(int) - 1
        seen = np.argsort(-prior, kind="stable")[np.union1d(np.arange(min(_FIRST, len(rows))), ranks)]
        verdicts = ask(seen)
        if verdicts.max() < CLEARLY:
            return _Detection(np.full(len(rows), -np.inf, np.float32), len(seen))
        embeddings = self._records.embeddings
        sample = single(embeddings[strided(rows, _SAMPLE)])
        centre, spread = sample.mean(axis=0), max(np.sqrt(sample.var(axis=0).sum()), 1e-6)
        for round_ in range(1, _ROUNDS + 1):
            vectors = (single(embeddings[rows[seen]]) - centre) / spread
            shift, slope, direction = fitted_relevance(prior[seen], vectors, verdicts)
            along = self._index.products(direction, self._records.image_of[rows]) - centre @ direction
            log_odds = shift + slope * prior + along / spread
            doubtful = np.argsort(np.abs(log_odds), kind="stable")[: len(seen) + _LOOKS]
            if round_ < _ROUNDS and len(doubtful := doubtful[~np.isin(doubtful, seen)][:_LOOKS]):
                seen = np.r_[seen, doubtful]
                verdicts = np.r_[verdicts, ask(doubtful)]
        log_odds[seen] = (log_odds[seen] + verdicts) / 2
        return _Detection(log_odds, len(seen))

    def _classes_named(self, phrase: str) -> list[int]:
        """The classes whose name is a part of the phrase, and not all of it. "Chainsaws" names "chain saw"."""
        words = [word for word in re.findall(r"\w+", phrase.casefold()) if word not in _FILLERS]
        parts = {"".join(words[start:end]) for start, end in combinations(range(len(words) + 1), 2)} - {"".join(words)}
        return [
            label
            for label, name in enumerate(self._class_letters)
            if len(name) > 2 and not parts.isdisjoint((name, f"{name}s", f"{name}es"))
        ]

    @cached_property
    def _class_letters(self) -> list[str]:
        return [re.sub(r"\W", "", self._detector.word(label).casefold()) for label in self._records.class_labels]

    def _is_nonsense(self, direction: np.ndarray) -> bool:
        """Whether a text is nearer to random letters than to any phrase of the vocabulary."""
        return bool(self._nonsense @ direction[0] > (self._detector.phrases @ direction[0]).max() + 1e-3)

    @cached_property
    def _nonsense(self) -> np.ndarray:
        return unit(self._detector.directions(list(map(_prompt, _NONSENSE))).mean(axis=0))


def _prompt(phrase: str) -> str:
    """The text that is embedded for a query. A photo "of" an object is mainly of it, so it says "with"."""
    prompt = Caption(phrase).prompt
    if re.search(r"\b(photo|picture|image)", prompt):
        return prompt
    return f"a photo {'with' if phrase.startswith(('a ', 'an ')) else 'of'} {phrase}"
