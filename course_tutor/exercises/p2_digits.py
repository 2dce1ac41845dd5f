from functools import cache

import torch
import torch.nn.functional as F
from matplotlib.figure import Figure
from torch import nn

from course_tutor.checking import Exercises, Mistake
from course_tutor.projects import Contest, Data, ModelProject, outputs_of
from course_utils.chapters import p2
from course_utils.language import later, tr
from course_utils.notices import hide_known_notices

EXERCISES = Exercises("p2_digits")


def train_digit_reader(x: torch.Tensor, y: torch.Tensor) -> nn.Module:
    def block(channels_in: int, channels_out: int) -> nn.Module:
        return nn.Sequential(
            nn.Conv2d(channels_in, channels_out, 3, padding=1),
            nn.MaxPool2d(2),  # early, so that the next two layers have a quarter of the work
            nn.BatchNorm2d(channels_out),
            nn.ReLU(),
        )

    def moved(pictures: torch.Tensor) -> torch.Tensor:
        padded = F.pad(pictures, (2, 2, 2, 2))  # 32 x 32
        top, left = torch.randint(5, (2,)).tolist()  # 2 and 2 would leave them where they are
        return padded[:, :, top : top + 28, left : left + 28]

    model = nn.Sequential(
        block(1, 16),  # (16, 14, 14)
        block(16, 32),  # (32, 7, 7)
        block(32, 64),  # (64, 3, 3)
        nn.Flatten(),
        nn.Linear(64 * 3 * 3, 10),  # logits: the loss applies the softmax
    )
    epochs = 12
    loss_fn = nn.CrossEntropyLoss()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.005)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=epochs)

    for _ in range(epochs):  # the settings are chosen, so all the examples go into training
        for batch in torch.randperm(len(x)).split(64):  # shuffled, because x is sorted by label
            loss = loss_fn(model(moved(x[batch])), y[batch])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        scheduler.step()

    return model.eval()  # batch norm now uses its running statistics


def _accuracy(logits: torch.Tensor, y: torch.Tensor) -> float:
    return (logits.argmax(dim=1) == y).sum().item() / len(y)


@cache
def _data() -> Data:
    from sklearn.linear_model import LogisticRegression  # slow to import, and listing the exercises does not need it

    (x, y), (x_test, y_test) = p2.training_digits(), p2.held_out_digits()
    with hide_known_notices():
        linear = LogisticRegression(max_iter=1000).fit(x.flatten(1).numpy(), y.numpy())
    baseline = linear.score(x_test.flatten(1).numpy(), y_test.numpy())
    order = torch.randperm(len(x), generator=torch.Generator().manual_seed(0))  # so that every batch is a mixture
    return Data({"x": x, "y": y}, (x[order], y[order]), (x_test, y_test), 0.1, baseline)


def _refuse(model: nn.Module, data: Data) -> None:
    if not list(model.parameters()):
        raise Mistake("no_parameters")


def _fault_of_the_last_layer(logits: torch.Tensor) -> Mistake | None:
    if logits.min() >= 0 and torch.allclose(logits.sum(dim=1), torch.ones(1), atol=1e-3):
        return Mistake("gives_probabilities")
    if logits.min() == 0 and (share := (logits == 0).float().mean().item()) > 0.3:
        return Mistake("logits_cut_off", share=f"{share:.0%}")
    return None


def _digits_left_out(logits: torch.Tensor, y: torch.Tensor) -> Mistake | None:
    """The first or the last digits are never read, and the others are: what slicing sorted examples leads to."""
    unread = [digit for digit in range(10) if _accuracy(logits[y == digit], y[y == digit]) < 0.02]
    if not 0 < len(unread) <= 5 or unread not in (list(range(len(unread))), list(range(10 - len(unread), 10))):
        return None
    others = ~torch.isin(y, torch.tensor(unread))
    if (score := _accuracy(logits[others], y[others])) < 0.8:
        return None
    return Mistake("digits_left_out", digits=", ".join(map(str, unread)), others=_CONTEST.text(score))


def _other_pixels(model: nn.Module, score: float, data: Data) -> Mistake | None:
    """Whether one of the usual ways to rescale pixels removes a good part of its mistakes."""
    (x, y), known = data.held_out, data.seen[0]
    rescaled = {
        "(x - x.mean()) / x.std()": (x - known.mean()) / known.std(),
        "2 * x - 1": 2 * x - 1,
        "x / 255": x / 255,
        "x * 255": x * 255,
        "1 - x": 1 - x,
    }
    scores = {formula: _accuracy(outputs_of(model, pictures), y) for formula, pictures in rescaled.items()}
    best = max(scores, key=scores.__getitem__)
    if scores[best] > 0.7 and 1 - scores[best] < 0.7 * (1 - score):
        return Mistake("wants_other_pixels", formula=best, mended=_CONTEST.text(scores[best]))
    return None


def _examine(model: nn.Module, data: Data, findings: set[str]) -> Mistake | None:
    x, y = data.held_out
    if "unshuffled_classes" in findings:
        return Mistake("trained_in_order")
    logits = outputs_of(model, x)
    score = _accuracy(logits, y)
    if fault := _fault_of_the_last_layer(logits) or _other_pixels(model, score, data) or _digits_left_out(logits, y):
        return fault
    mirrored = max(_accuracy(outputs_of(model, x.flip(dims)), y) for dims in [(2,), (3,), (2, 3)])
    if score > 0.6 and mirrored > 0.85 * score:
        return Mistake("reads_mirrored_digits", mirrored=_CONTEST.text(mirrored))
    if score > 0.85 and not any(each.dim() == 4 for each in model.parameters()):
        return Mistake("no_convolutions")
    return None


def _draw(model: nn.Module, logits: torch.Tensor, data: Data) -> tuple[Figure, str]:
    description = tr(
        "Left: the hidden digits on which your model is most surely wrong, each with its label and the model's "
        "answer. Right: the confusion matrix, which counts the model's answers for each label."
    )
    return p2.fill_with_mistakes(Figure(), *data.held_out, logits), description


_CONTEST = Contest(
    data=_data,
    output_shape=lambda x: (len(x), 10),
    score=_accuracy,
    measure=later("Accuracy"),
    baseline=later("a linear model"),
    marks=(0.95, 0.97, 0.98),
    refuse=_refuse,
    examine=_examine,
    draw=_draw,
)

EXERCISES.add(
    ModelProject,
    reference=train_digit_reader,
    contest=_CONTEST,
    seconds=180,
    section="The steps",
    mistakes={
        "no_parameters": "your model has no parameters, so its answers come from somewhere else. Looking them up "
        "among the examples, or asking scikit-learn, makes a fair baseline, but the task is to train a network. If "
        "you did train one, are its layers attributes of the model that you return?",
        "trained_in_order": "your model was trained on one digit after another, so each digit pushed out some of what "
        "it had learned about the ones before. Print the labels of one mini-batch. How many different digits are in "
        "it?",
        "digits_left_out": "your model hardly ever reads these digits correctly: {digits}. On the others it scores "
        "{others}. Count the labels in your training set with `bincount()`. In what order are `x` and `y` when you "
        "split them?",
        "gives_probabilities": "your model gives probabilities, which add up to 1, where it should give logits. "
        "`CrossEntropyLoss` applies a softmax of its own, and a second one slows learning down. What comes after "
        "your last linear layer?",
        "logits_cut_off": "none of your model's logits is negative, and {share} of them are exactly 0. No gradient "
        "flows back from those, so a digit can be lost for good. What comes after your last linear layer?",
        "wants_other_pixels": "your model has learned, but it expects pixels on another scale. It scores {mended} if "
        "the check gives it `{formula}` in place of `x`. The pixels already run from 0 to 1. Are they rescaled "
        "anywhere outside the model's `forward`?",
        "reads_mirrored_digits": "your model scores {mirrored} on digits that are mirrored or upside down, about as "
        "well as on ordinary ones. It has spent its effort on pictures that nobody writes. Draw a mini-batch after "
        "your augmentation. Does every picture still show its label?",
        "no_convolutions": "your model has learned, but it has no convolutions. It has to learn each stroke again in "
        "every place, and with 4,000 examples such a model levels off just short of the pass mark. Which kind of "
        "layer uses the same weights all over the picture?",
        "overfits": "your model scores {train} on its own training examples, and less on others, so it is "
        "overfitting. More epochs of the same will not help. Does it train on most of the 4,000 examples, and does it "
        "see exactly the same pictures in every epoch?",
        "underfits": "your model scores only {train} even on the examples that your program was given, so it has not "
        "learned enough yet. Plot the training loss. If it is still falling when you stop, look at the number of "
        "epochs. If it jumps about or hardly moves, look at the learning rate. If it is near 0, count the examples "
        "that you train on. And if you augment, draw a mini-batch, and see whether you can still read it.",
    },
    hints=[
        "Do not start with the function. Do step 1 in a cell of its own, and print `y_train.bincount()` and "
        "`y_valid.bincount()`. Then take one step at a time, and go on only when you see what the step says you "
        "should.",
        "For the split, `train_test_split(x, y, test_size=0.2, stratify=y)` shuffles, and returns four tensors in the "
        "order `x_train, x_valid, y_train, y_valid`. Both parts of `x` come first.",
        "The body can be an `nn.Sequential` of `nn.Conv2d(1, 8, 5, padding=2)`, `nn.ReLU()` and `nn.MaxPool2d(2)`, "
        "then the same three with `nn.Conv2d(8, 16, 5, padding=2)`. The padding keeps the size, and each pooling "
        "halves it: 28, 14, 7.",
        "The head gets 16 maps of 7 by 7, so the model is `nn.Sequential(body, nn.Flatten(), nn.Linear(16 * 7 * 7, "
        "10))`, with nothing after it. Make the model, then `torch.optim.Adam(model.parameters(), lr=0.005)`, once, "
        "before the loop. `nn.CrossEntropyLoss()` takes the logits and the labels as they are.",
        "Write a loop over epochs, and in it a loop over `DataLoader(TensorDataset(x_train, y_train), batch_size=64, "
        "shuffle=True)`. For each mini-batch: the loss, `optimizer.zero_grad()`, `loss.backward()`, "
        "`optimizer.step()`. Begin each epoch with `model.train()`.",
        "After each epoch, call `model.eval()`, and under `torch.no_grad()` work out `logits = model(x_valid)`. The "
        "accuracy is `(logits.argmax(dim=1) == y_valid).float().mean().item()`. If it beats the best so far, "
        "keep it, and `best_state = copy.deepcopy(model.state_dict())` too. After the last epoch, call "
        "`model.load_state_dict(best_state)`. Then indent everything from the split onwards into the function, and "
        "end with `return model.eval()`.",
        "For the second mark, move each mini-batch before the model sees it. `F.pad(x_batch, (2, 2, 2, 2))` makes the "
        "pictures 32 by 32. Draw `top` and `left` from 0 to 4 with `torch.randint`, and cut out `[:, :, top : top + "
        "28, left : left + 28]`. Train for 12 epochs, with `CosineAnnealingLR(optimizer, T_max=12)` stepped after "
        "each. That lands near 0.97, often a few pictures short. The changes in the next hint close the gap.",
        "For the highest mark, keep the moves and the schedule, and use three blocks with 16, 32 and 64 filters of "
        "size 3, with an `nn.BatchNorm2d` before each ReLU. The maps end up 3 by 3. Once you have chosen your "
        "settings, train on all 4,000 examples.",
    ],
    why="Two convolutions and a few shuffled epochs pass. By then the model knows its training examples almost by "
    "heart, so the higher marks come from giving it more to learn from. Moving each mini-batch by up to two pixels "
    "makes 25 pictures out of each one, and a learning rate that falls lets the weights settle. That comes to about "
    "the second mark. To get safely past it and on to the highest, a third block lets each value see most of a digit, "
    "batch norm makes the deeper network learn quickly, and no examples are set aside. Scores move by a few "
    "thousandths from seed to seed.",
)
