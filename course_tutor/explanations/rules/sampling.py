"""Drawing from probabilities."""

import math
import re

from course_tutor.explanations import sections
from course_tutor.explanations.rule import Rules, Verdict
from course_tutor.explanations.scene import Scene
from course_tutor.explanations.values import tensor
from course_utils.language import later, tr

TITLE = later("Sampling")
_NOT_PROBABILITIES = (
    r"probability tensor contains|invalid multinomial distribution|probabilities (contain NaN|are not non-negative)"
    r"|parameter (probs|logits) .* to satisfy the constraint"
)
RULES = Rules()


def _divided_by_zero(scene: Scene) -> Verdict:
    divisors = [
        scene.value_of(each) for each in re.findall(r"(?:/ |\.div_?\()(\d[\d.]*|[a-zA-Z_][\w.]*\w|\w)", scene.history)
    ]
    numbers = [facts.span() if (facts := tensor(each)) and not facts.ndim else (each, each) for each in divisors]
    is_zero = any(span and type(span[0]) in (int, float) and 0 <= span[0] < 1e-3 for span in numbers)
    return "`temperature`" in scene.text or (
        is_zero and (scene.kind != "ZeroDivisionError" or "temperature" in scene.code)
    )


RULES.add(
    "temperature-zero",
    _NOT_PROBABILITIES + r"|`temperature` \(=0(\.0)?\) has to be a strictly positive|^ZeroDivisionError",
    message="RuntimeError: probability tensor contains either `inf`, `nan` or element < 0",
    section=sections.SAMPLING,
    cause="The scores are divided by the temperature, and one of 0, or very near it, makes them infinite.",
    fix="For greedy decoding, which always takes the likeliest token, use `logits.argmax(dim=-1)`, or "
    "`do_sample=False` in `generate`. To sample, use a temperature such as 0.7.",
    when=_divided_by_zero,
)


def _unset(scene: Scene) -> Verdict:
    names = re.findall(r"[\w.]*(?:top_?[kp]|temperature|eos\w*)\b(?!\()", scene.code)
    name = next((each for each in names if scene.value_of(each) is None), None)
    return name and scene.in_sight("Tensor", "Module") and {"name": name}


RULES.add(
    "sampling-setting-none",
    r"^TypeError.*NoneType",
    message="TypeError: '>' not supported between instances of 'NoneType' and 'int'",
    section=sections.SAMPLING,
    cause="The setting `{name}` is None, and this line uses it as a number.",
    fix="Give it a value, or skip this step unless `{name} is not None`.",
    when=_unset,
    example={"name": "top_k"},
)


def _what_is_wrong(scene: Scene) -> Verdict:
    if scene.passed(r"^numpy\.") and not _from_a_model(scene):
        return None
    passed = [scene.local(name, "__init__") for name in ("probs", "logits")]
    passed.append(scene.local("probs", package="transformers"))
    given = next(iter(scene.tensors), None) or next(filter(None, map(tensor, passed)), None)
    lowest, highest = (given and given.span()) or (math.nan, math.nan)
    scores = [facts for facts in map(tensor, scene.sources) if facts and facts.is_float]
    were_finite = any(math.isfinite((facts.span() or (math.nan,))[-1]) for facts in scores)
    is_filtered = (
        were_finite and math.isnan(lowest) and re.search(r"masked_fill|cumsum|topk|sort\(|where\(", scene.history)
    )
    is_rescaled = re.search(r"/ .*sum\(", scene.history) and any(facts.has_row_of(0) for facts in scores)
    if is_rescaled and math.isnan(lowest):
        advice = tr(
            "A row of zeros was divided by its sum. Mask the scores with `-inf` before the softmax, not the "
            "probabilities after it, and keep at least one choice in each row."
        )
    elif is_filtered or any(facts.has_row_of(-math.inf) for facts in scores) or (given and given.has_row_of(0)):
        advice = tr(
            "A mask or a filter has removed every choice in a row. Let top-k or top-p always keep the likeliest "
            "token, and check that the mask is not the wrong way round."
        )
    elif lowest < 0:
        advice = tr(
            "These are scores or log-probabilities. Sample from `logits.softmax(dim=-1)`, or use "
            "`Categorical(logits=...)`. Remove a token by setting its score to `-inf` before the softmax."
        )
    elif ".exp(" in scene.history and (were_finite or highest == math.inf):
        advice = tr(
            "`exp` overflows on large scores and small temperatures. Use `softmax(dim=-1)` in its place, which does "
            "not."
        )
    elif "softmax" in scene.history.lower() or (given and math.isnan(lowest)):
        advice = tr(
            "The scores were NaN or infinite already. Check the model's inputs and weights with `isnan().any()`. If "
            "training diverged, lower the learning rate; in float16, try float32. Look also for an attention mask "
            "that hides a whole row."
        )
    else:
        advice = _ANY_CAUSE
    return {"advice": advice}


_ANY_CAUSE = later(
    "Apply `softmax(dim=-1)` to the scores first, with a temperature above 0, and let no filter remove every choice. "
    "If the scores are NaN, training has diverged: lower the learning rate."
)
RULES.add(
    "bad-probabilities",
    _NOT_PROBABILITIES,
    message="RuntimeError: probability tensor contains either `inf`, `nan` or element < 0",
    section=sections.SAMPLING,
    cause="Sampling needs probabilities, and these values are negative, not finite, or all zero.",
    fix="{advice}",
    when=_what_is_wrong,
    example={"advice": _ANY_CAUSE},
)


def _from_a_model(scene: Scene) -> bool:
    return scene.given_torch or bool(re.search(r"\.numpy\(\)|softmax", scene.history))


RULES.add(
    "sampling-with-numpy",
    r"[Pp]robabilities do not sum to 1|sum\(pvals|p.? must be 1-dimensional"
    r"|a.? and .?p.? must have same size|number of weights does not match the population",
    message="ValueError: probabilities do not sum to 1",
    section=sections.SAMPLING,
    cause="NumPy and `random` want one vector with a probability for each choice, and for NumPy it must add up to 1. "
    "A batch axis, rounding in float32, or keeping only the top tokens, breaks that.",
    fix="Sample in torch, where the values need not add up to 1: `torch.multinomial(probs, 1)`. Or use float64, and "
    "divide by the sum.",
    when=_from_a_model,
)
RULES.add(
    "sampling-axes",
    r"prob_dist must be 1 or 2 dim",
    message="RuntimeError: prob_dist must be 1 or 2 dim",
    section=sections.GENERATING,
    cause="`multinomial` draws from a vector of probabilities, or from each row of a matrix. A language model's "
    "output has a time axis as well.",
    fix="For the next token, keep only the last step: `logits[:, -1]`. To draw at every step, use `probs.flatten(0, "
    "-2)` and reshape the result.",
)
RULES.add(
    "sampling-too-many",
    r"cannot sample n_sample",
    message="RuntimeError: cannot sample n_sample > prob_dist.size(-1) samples without replacement",
    section=sections.SAMPLING,
    cause="Without replacement, `multinomial` draws at least one sample, and at most as many as the last axis has "
    "choices.",
    fix="Draw fewer, or pass `replacement=True` if a choice may come twice. Check that the probabilities lie along "
    "the last axis.",
)
RULES.add(
    "distribution-parameter",
    r"Expected parameter (?P<name>\w+) .* of distribution .* to satisfy the constraint",
    message="ValueError: Expected parameter scale (Tensor of shape (1,)) of distribution Normal(loc: tensor([0.]), "
    "scale: tensor([-1.])) to satisfy the constraint GreaterThan(lower_bound=0.0), but found invalid values: "
    "tensor([-1.])",
    section=sections.WILD_GRADIENT,
    cause="The distribution's `{name}` is NaN or outside its range.",
    fix="Keep a standard deviation positive with `softplus` or `exp`. If the values are NaN, check the data and lower "
    "the learning rate.",
)


RULES.add(
    "filter-in-sorted-order",
    r"is out of bounds for dimension 0|shape of the mask",
    message="IndexError: index 7 is out of bounds for dimension 0 with size 2",
    section=sections.SAMPLING,
    cause="The sorted token ids were used to index a batch of scores, so they picked rows, not tokens.",
    fix="Put the mask back in the vocabulary's order, `remove = remove.scatter(1, sorted_ids, remove)`, and use "
    "`logits.masked_fill(remove, -torch.inf)`.",
    when=lambda scene: scene.step.stores and "sort(" in scene.history and "cumsum(" in scene.history,
)


def _distribution_misused(scene: Scene) -> Verdict:
    if not scene.passed(r"^torch\.distributions\."):
        return None
    if "within the support" in scene.text:
        advice = tr(
            "Give `log_prob` values that this distribution could have drawn. For `Categorical`, those are whole "
            "numbers from 0, below the size of the last axis."
        )
    elif "broadcastable" in scene.text:
        advice = tr("Give `log_prob` one value for each row of probabilities, in the shape that `sample()` returns.")
    elif scene.called in ("sample", "rsample") and scene.kind == "TypeError":
        advice = tr("Give the number of draws as a shape: `sample((3,))`.")
    elif "`probs`" in scene.text or "`logits`" in scene.text:
        advice = _ONE_OF_TWO
    else:
        return None
    return {"advice": advice}


_ONE_OF_TWO = later(
    "Pass either `probs` or `logits`, by name, with the choices on the last axis. For a single probability, use "
    "`Bernoulli`."
)
RULES.add(
    "distribution-misused",
    r"^(ValueError|TypeError)",
    message="ValueError: Either `probs` or `logits` must be specified, but not both.",
    section=sections.SAMPLING,
    cause="The distribution was given something that does not fit it.",
    fix="{advice}",
    when=_distribution_misused,
    example={"advice": _ONE_OF_TWO},
)
