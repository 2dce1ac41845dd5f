"""The plumbing of chapter 19's last section: from a table to clean examples, and from scores to a verdict."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse, stats
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.linear_model import SGDClassifier

from course_utils.language import later, say, tr
from course_utils.notices import hide_known_notices
from course_utils.pretrained import MODELS, pretrained

ENGLISH = MODELS["minilm"].repository
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MAX_CHARACTERS = 2_000  # of one text. With the number of examples, this bounds the memory that TF-IDF takes
MAX_TOKENS = 256
MAX_CLASSES = 100
SMALLEST_CLASS = 10  # which leaves two examples each for validation and for the test


@dataclass(frozen=True)
class Examples:
    texts: list[str]
    y: torch.Tensor


def _some(names: Sequence[object], most: int = 8) -> str:
    return ", ".join(repr(str(name)[:40]) for name in names[:most]) + ", ..." * (len(names) > most)


def _folded(text: str) -> str:
    """The same for spellings that differ only by case, by full-width letters, or by how an accent is stored."""
    return unicodedata.normalize("NFKC", text).casefold()


def _tidy(value: object) -> str:
    """A cell as one line of text, and "" for a gap. A column of whole numbers with a gap has been read as floats."""
    if pd.isna(value):
        return ""
    return " ".join(str(int(value) if isinstance(value, float) and value.is_integer() else value).split())


def _holds_words(column: pd.Series) -> bool:
    return any(isinstance(value, str) for value in column)


def choose_columns(table: pd.DataFrame, text: str | None, label: str | None) -> tuple[str, str]:
    """The columns of texts and of labels: as declared, or called so, or the only two and plainly unlike."""
    names = list(table.columns)
    if len(names) < 2:
        raise ValueError(
            tr(
                "The table has one column, {names}, and needs one of texts and one of labels. If it was split "
                "wrongly, give `sep` in `FILE_OPTIONS`.",
                names=_some(names),
            )
        )
    for setting, name in {"TEXT_COLUMN": text, "LABEL_COLUMN": label}.items():
        if name is not None and name not in names:
            message = later("`{setting}` is {name!r}, which is not a column. The columns are {names}.")
            raise ValueError(tr(message, setting=setting, name=name, names=_some(names, 50)))
    if text is not None and text == label:
        raise ValueError(tr("`TEXT_COLUMN` and `LABEL_COLUMN` name the same column."))

    free = [name for name in names if name not in (text, label)]

    def called(word: str) -> str | None:
        found = free if len(free) == 1 else [name for name in free if name.casefold() == word]
        return found[0] if len(found) == 1 else None

    found_text, found_label = text or called("text"), label or called("label")
    if found_text and found_label:
        return found_text, found_label
    if len(names) == 2:
        fewer, more = sorted(names, key=lambda name: table[name].nunique())
        if table[more].nunique() >= 3 * table[fewer].nunique() and _holds_words(table[more]):
            return more, fewer
    raise ValueError(
        tr(
            "It is not clear which columns hold the texts and the labels. Set `TEXT_COLUMN` and `LABEL_COLUMN` to two "
            "of {names}.",
            names=_some(names, 50),
        )
    )


def _complete(examples: pd.DataFrame) -> pd.DataFrame:
    if empty := (examples.text == "").sum():
        say("Left out for having no text: {n:,}.", n=empty)
    if unlabelled := ((examples.text != "") & (examples.label == "")).sum():
        say("Left out for having no label: {n:,}.", n=unlabelled)
    return examples[(examples.text != "") & (examples.label != "")]


def _one_spelling(labels: pd.Series) -> pd.Series:
    """Labels that differ only by case or spaces get their commonest spelling."""
    spellings: dict[str, list[str]] = {}
    for label in labels.value_counts(sort=False).sort_values(ascending=False, kind="stable").index:
        spellings.setdefault(_folded(label).replace(" ", ""), []).append(label)
    if merged := [" = ".join(group) for group in spellings.values() if len(group) > 1]:
        say("Labels that differ only by case or spaces count as one: {labels}.", labels=_some(merged))
    return labels.map({label: group[0] for group in spellings.values() for label in group})


def _each_text_once(examples: pd.DataFrame) -> pd.DataFrame:
    """A repeated text could land on both sides of the split. It keeps its commonest label, or goes in a tie."""
    examples = examples.assign(key=pd.factorize(examples.text.map(_folded))[0])
    votes = examples.groupby(["key", "label"]).key.transform("size")
    kept = examples[votes == votes.groupby(examples.key).transform("max")].drop_duplicates(["key", "label"])
    tied = kept.key.duplicated(keep=False)
    if repeats := examples.key.duplicated().sum():
        say("Left out for repeating another text, which would leak across the split: {n:,}.", n=repeats)
    if disputed := (examples.groupby("key").label.nunique() > 1).sum():
        say(
            "Texts that have more than one label: {n:,}. Each keeps its commonest. Left out for a tie: {ties:,}.",
            n=disputed,
            ties=kept.key[tied].nunique(),
        )
    return kept[~tied]


def _usable_classes(examples: pd.DataFrame, labels: list[str], column: str) -> list[str]:
    counts = examples.label.value_counts().to_dict()
    classes = [label for label in labels if counts.get(label, 0) >= SMALLEST_CLASS]
    rare = [label for label in labels if counts.get(label, 0) < SMALLEST_CLASS]
    in_rare = sum(counts.get(label, 0) for label in rare)
    if len(labels) == 1:
        raise ValueError(tr("Every label is {label}. A classifier needs at least two classes.", label=_some(labels)))
    if len(classes) > MAX_CLASSES or (len(labels) > 20 and 2 * in_rare > len(examples)):
        raise ValueError(
            tr(
                "`{column}` has {n:,} different values among {examples:,} examples. This section takes up to {most} "
                "classes, with at least {least} examples each. Check `LABEL_COLUMN`, or merge them into fewer classes.",
                column=column,
                n=len(counts),
                examples=len(examples),
                most=MAX_CLASSES,
                least=SMALLEST_CLASS,
            )
        )
    if len(classes) < 2:
        raise ValueError(
            tr(
                "There are too few examples. At least two classes need {least} different texts each, and the largest "
                "have {counts}.",
                least=SMALLEST_CLASS,
                counts=list(counts.values())[:3] or [0],
            )
        )
    if rare:
        say(
            "Classes with fewer than {least} examples are left out, so the model will never name them: {names}. "
            "Examples lost: {n:,}.",
            least=SMALLEST_CLASS,
            names=_some(rare),
            n=in_rare,
        )
    return classes


def _at_most(examples: pd.DataFrame, most: int) -> pd.DataFrame:
    """A sample of shuffled examples. Each class first gets the few that it needs, so that sampling loses none."""
    spare = examples.groupby("label").cumcount() >= SMALLEST_CLASS
    kept = examples[~spare | (spare.cumsum() <= most - (~spare).sum())]
    if len(kept) < len(examples):
        say("Using a random {n:,} of the {all:,} examples. `MAX_EXAMPLES` sets that.", n=len(kept), all=len(examples))
    return kept


def clean_and_split(
    table: pd.DataFrame, text_column: str | None, label_column: str | None, max_examples: int
) -> tuple[list[str], Examples, Examples, Examples]:
    """The class names, and the training, validation and test examples. It says what it leaves out, and why."""
    if not isinstance(max_examples, int) or max_examples < 2 * SMALLEST_CLASS:
        raise ValueError(tr("`MAX_EXAMPLES` must be a whole number of at least {n}.", n=2 * SMALLEST_CLASS))
    text, label = choose_columns(table, text_column, label_column)
    say("Texts: `{text}`. Labels: `{label}`.", text=text[:40], label=label[:40])
    if not _holds_words(table[text]):
        raise ValueError(tr("`{column}` holds no text. Check `TEXT_COLUMN`.", column=text))
    examples = pd.DataFrame({"text": map(_tidy, table[text]), "label": map(_tidy, table[label])}, dtype=object)
    if label.casefold() != "label" and (examples.label == label).any():
        say("The first row looks like an example. If the file has no header, give `header` as False in `FILE_OPTIONS`.")
    examples = _complete(examples)
    if examples.empty:
        raise ValueError(tr("No row has both a text and a label."))
    if 3 * examples.text.nunique() <= examples.label.nunique():
        message = later("`{text}` has far fewer different values than `{label}`. Are the two columns swapped?")
        raise ValueError(tr(message, text=text, label=label))
    if table[label].dtype.kind in "if":
        say("The labels are numbers. Each is taken as the name of a class, and their order is not used.")
        if examples.label.str.contains(".", regex=False).any():
            say("As numbers, 1.1 and 1.10 are one label. `FILE_OPTIONS = {fix}` keeps them apart.", fix={"text": label})
    if long := (examples.text.map(len) > MAX_CHARACTERS).sum():
        say("Texts cut to their first {limit:,} characters: {n:,}.", limit=MAX_CHARACTERS, n=long)
    examples = examples.assign(text=[text[:MAX_CHARACTERS] for text in examples.text])
    examples = examples.assign(label=_one_spelling(examples.label))
    labels = sorted(set(examples.label))
    examples = _each_text_once(examples).sample(frac=1, random_state=0)
    classes = _usable_classes(examples, labels, label)
    examples = _at_most(examples[examples.label.isin(classes)], max_examples)

    turn = examples.groupby("label").cumcount() % 5  # of every five in a class, three train
    numbers = {name: number for number, name in enumerate(classes)}
    parts = [examples[turn.isin(turns)] for turns in ([0, 1, 2], [3], [4])]
    train, valid, test = (Examples(list(part.text), torch.tensor(list(part.label.map(numbers)))) for part in parts)
    say("{n} classes: {names}.", n=len(classes), names=_some(classes))
    say(
        "Examples: {a:,} for training, {b:,} for validation, {c:,} for the test.",
        a=len(train.y),
        b=len(valid.y),
        c=len(test.y),
    )
    return classes, train, valid, test


@lru_cache(maxsize=1)
def load_encoder(name: str) -> tuple[Any, Any]:
    """The tokenizer and the model: the chapter's own, another by its name on Hugging Face, or one in a folder."""
    source = pretrained("minilm") if name == ENGLISH else name
    with hide_known_notices():
        import transformers

        transformers.logging.disable_progress_bar()
        try:
            source = str(Path(source).expanduser()) if Path(source).expanduser().is_dir() else source
            tokenizer = transformers.AutoTokenizer.from_pretrained(source)
            encoder = transformers.AutoModel.from_pretrained(source, dtype=torch.float32)
        except (OSError, ValueError, TypeError) as error:
            raise ValueError(
                tr(
                    "The encoder {name!r} could not be loaded ({problem}). `ENCODER` is a name on Hugging Face, or a "
                    "folder. A name needs the internet once: where Hugging Face is blocked, set the environment "
                    "variable `HF_ENDPOINT` to a mirror's address before you start the course.",
                    name=name,
                    problem=str(error).partition("\n")[0][:200].rstrip(". "),
                )
            ) from None
    tokenizer.model_max_length = min(tokenizer.model_max_length, MAX_TOKENS)
    return tokenizer, encoder


def _is_not_latin(text: str) -> bool:
    letters = [letter for letter in text[:200] if letter.isalpha()]
    return sum("LATIN" not in unicodedata.name(letter, "") for letter in letters) > 0.3 * len(letters)


def check_texts(texts: Sequence[str], encoder_name: str) -> None:
    """Say how many of the texts this encoder will cut short or cannot read, and what to do about it."""
    if isinstance(texts, str) or not len(texts) or not all(isinstance(text, str) and text.strip() for text in texts):
        raise ValueError(tr("Give a list of texts, none of them empty, such as `['The first text', 'Another']`."))
    tokenizer, _ = load_encoder(encoder_name)
    limit, cut, unreadable, tokens = tokenizer.model_max_length, 0, 0, 0
    for text in texts:
        ids = tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]
        cut += len(ids) + tokenizer.num_special_tokens_to_add() > limit
        tokens += min(len(ids), limit)
        unknown = not ids or ids.count(tokenizer.unk_token_id) > 0.3 * len(ids)
        unreadable += unknown or (encoder_name == ENGLISH and _is_not_latin(text))
    if cut:
        say("Texts of which the encoder reads only the first {limit} tokens: {n:,}.", limit=limit, n=cut)
    if unreadable:
        say(
            "Texts that are largely unknown tokens, or in a script that this encoder hardly knows: {n:,} of {all:,}.",
            n=unreadable,
            all=len(texts),
        )
    if unreadable >= 0.1 * len(texts) and encoder_name != MULTILINGUAL:
        say(
            "WARNING: this encoder cannot read your texts properly. For Chinese and many other languages, set "
            '`ENCODER = "{name}"` (about 480 MB), and run the section again.',
            name=MULTILINGUAL,
        )
    if tokens > 100_000:
        say(
            "There are {n:,} tokens to encode, which takes minutes on a CPU. Lower `MAX_EXAMPLES` for a quick try.",
            n=tokens,
        )


def _ngram_counts(texts: Sequence[str]) -> Any:
    """Hashed, and a few texts at a time: a list of all the n-grams of long Chinese texts would take gigabytes."""
    hashing = HashingVectorizer(
        analyzer="char_wb", ngram_range=(1, 4), n_features=2**18, alternate_sign=False, norm=None, dtype=np.float32
    )
    return sparse.vstack([hashing.transform(texts[start : start + 200]).copy() for start in range(0, len(texts), 200)])


def baseline_answers(train: Examples, valid: Examples, test: Examples) -> dict[str, torch.Tensor]:
    """The test answers of the commonest class, and of TF-IDF with its weight decay chosen by validation."""
    tfidf = TfidfTransformer()
    x_train, x_valid = tfidf.fit_transform(_ngram_counts(train.texts)), tfidf.transform(_ngram_counts(valid.texts))
    models = (
        SGDClassifier("log_loss", alpha=decay / len(train.y), random_state=0).fit(x_train, train.y.numpy())
        for decay in (0.01, 0.1, 1)
    )
    best = max(models, key=lambda model: model.score(x_valid, valid.y.numpy()))
    return {
        "commonest class": torch.full_like(test.y, int(train.y.bincount().argmax())),
        "TF-IDF": torch.tensor(best.predict(tfidf.transform(_ngram_counts(test.texts))), dtype=torch.int64),
    }


_RIVALS = {"commonest class": later("the commonest class"), "TF-IDF": later("TF-IDF"), "encoder": later("the encoder")}


def give_verdict(answers: Mapping[str, torch.Tensor], y: torch.Tensor, classes: Sequence[str]) -> dict[str, float]:
    """Print and return each rival's test accuracy, and say whether the encoder's lead or lag is more than luck."""
    right = {name: (answer == y).numpy() for name, answer in answers.items()}
    uneven = y.bincount().max() > 1.5 * y.bincount().min()
    for name, hits in right.items():
        by_class = np.mean([hits[y.numpy() == number].mean() for number in range(len(classes))])
        line = (
            later("Test accuracy of {name}: {a:.2f}, or {b:.2f} if small classes count as much as large ones.")
            if uneven
            else later("Test accuracy of {name}: {a:.2f}.")
        )
        say(line, name=_RIVALS[name], a=hits.mean(), b=by_class)
    for name in [name for name in right if name != "encoder"]:
        # Only the examples on which the two differ are evidence. Were they equally good, each would be a coin's toss.
        wins, losses = int((right["encoder"] & ~right[name]).sum()), int((right[name] & ~right["encoder"]).sum())
        if wins == losses or stats.binomtest(wins, wins + losses).pvalue >= 0.05:
            verdict = later("Against {name}: {n:,} test examples show no clear difference.")
        elif wins > losses:
            verdict = later("Against {name}: the encoder is clearly better.")
        else:
            verdict = later("Against {name}: the encoder is clearly WORSE. Prefer that baseline to the saved model.")
        say(verdict, name=_RIVALS[name], n=len(y))
    if missed := [name for number, name in enumerate(classes) if not right["encoder"][y.numpy() == number].any()]:
        say("The encoder got no test example right in these classes: {names}.", names=_some(missed))
    if len(y) < 50:
        say("With only {n} test examples, these figures are very rough. More examples would help most.", n=len(y))
    return {name: float(hits.mean()) for name, hits in right.items()}
