# %% [markdown]
# # 19 · Text
#
# Much of what people want sorted or found is text: messages, reviews, reports. A network can only
# multiply and add, so the text has to become numbers first. In this chapter you do that by hand,
# and teach a network to tell from a town's name where it lies. Then you borrow a pretrained
# model, ask it for "creepy insects", and it finds the film *Mosquito*.
#
# **After this chapter you can**
#
# - turn texts into tokens, ids and learned vectors;
# - put texts of different lengths in one batch without changing their results;
# - search by meaning, and train a classifier on a few examples;
# - do that for your own table of texts, and judge it against baselines.
#
# **You need** baselines, `nn.GRU` and its hidden state from [chapter 18](18_time_series.ipynb).
# **It takes** about 150 minutes to read and run, and 150 more for the exercises. That is two
# sittings, and "Words and subwords" starts the second. It downloads a model of 91 MB, once.

# %% [markdown] tags=["start"]
# **▶ Run the set-up cell below first**, even if its code is folded away: click it and press
# **Shift + Enter**. Run it again after every restart.

# %% tags=["setup"]
# ▶ RUN THIS CELL FIRST. It finds the course (on Colab, it installs it).
import importlib.util
import subprocess
import sys
from pathlib import Path

if importlib.util.find_spec("course_tutor") is None:
    if "google.colab" not in sys.modules:
        raise RuntimeError(
            f"This kernel ({sys.executable}) is not the course's. Start the course with "
            "`python run.py`, or choose the kernel in the course's .venv folder."
        )
    repository = ""
    wheels = sorted(Path().glob("torch_course-*-any.whl"), key=lambda p: p.stat().st_mtime)
    if not wheels and not repository:
        raise RuntimeError("Upload torch_course-*.whl in the Files pane, then run this again.")
    source = str(wheels[-1]) if wheels else f"git+{repository}"
    command = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", source]
    pip = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if pip.returncode:
        raise RuntimeError(f"Installing the course failed:\n{pip.stderr}")
    importlib.invalidate_caches()

from course_tutor import exercise, explain, hint, progress, solution, start_chapter, watch

start_chapter("19_text", lang="en")

# %%
from collections import Counter
from itertools import pairwise
from pathlib import Path

import tokenizers
import torch
import torch.nn.functional as F  # nn.functional, under its usual short name
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.pipeline import make_pipeline
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_sequence
from torch.utils.data import DataLoader

from course_utils import expect_error, hide_known_notices, pick_device, read_table, slider
from course_utils.chapters import ch19, ch19_own_texts
from course_utils.pretrained import pretrained
from course_utils.training import TensorBatches, fit, predict

SEED = 0  # every training run follows from this; the data and the splits do not
device = pick_device(use_gpu=False)

# %% [markdown]
# ## Tokens and a vocabulary
#
# You could guess where Bad Honnef and Qiancheng lie without having heard of either. Can a
# network? We take real towns from [GeoNames](https://www.geonames.org) (CC BY 3.0), and label
# them by eight boxes of latitude and longitude. The boxes are rough: "Italy" takes in some of
# Croatia, and "Africa" leaves out the north.

# %% alt="A map of the world made of towns, with eight coloured boxes: Britain and Ireland, Germany, Italy, Russia, South Asia, East Asia, Africa and Latin America." name="regions"
towns, regions = ch19.towns_by_region(), list(ch19.REGIONS)
ch19.draw_regions(towns)

# %% [markdown]
# `towns` is a pandas table, and `towns["name"]` is one of its columns. The towns are shuffled, so
# we can split them by slicing. Each name is in lower case and is kept only once, since a name on
# both sides of the split would be a leak.

# %%
names, y = list(towns["name"]), torch.tensor(list(towns["region"]))
names_test, names_valid, names_train = names[:2500], names[2500:5000], names[5000:]
y_test, y_valid, y_train = y[:2500], y[2500:5000], y[5000:]

print(len(names_train), "training examples, such as")
for name, region in zip(names_train[:5], y_train):
    print(f"  {name:<26}{regions[region]}")

# %% [markdown]
# The first step is to cut a text into pieces, called **tokens**. For names, we let each character
# be a token. The list of all the tokens that the model will know is its **vocabulary**, and a
# token's position in that list is its **id**. Whatever does the cutting and numbering is a
# **tokenizer**.
#
# The vocabulary comes from the training examples alone, so a new text may hold a token that it
# lacks. We reserve id 1 for every such **unknown token**. Characters seen fewer than five times
# count as unknown too, so that the model meets this id while it trains. Id 0 is reserved for
# padding, which comes later.
#
# **Predict:** which of these three names come back unharmed from their ids?

# %% name="ids"
counts = Counter("".join(names_train))  # a dict of how often each character occurs
vocabulary = ["<pad>", "<unk>"] + sorted(token for token in counts if counts[token] >= 5)
id_of = {token: i for i, token in enumerate(vocabulary)}


def to_ids(text):
    return torch.tensor([id_of.get(token, 1) for token in text])


print(len(vocabulary), "tokens")
for name in ["oslo", "köln", "tromsø"]:
    ids = to_ids(name).tolist()
    print(name, "→", ids, "→", [vocabulary[i] for i in ids])


# %% [markdown]
# The first two. Norway is in none of our boxes, so its ø is unknown, and the model cannot tell
# what stood there. Notice also that 22 means `o` only in this vocabulary. A model must always be
# used with the tokenizer that it was trained with.
#
# ### Exercise: a vocabulary of words
#
# Tokens can also be words. There are so many different words that people keep only the commonest.
# Write `commonest_words(texts, size)`. Put each text in lower case and cut it with `split()`.
# Return a list of `"<pad>"`, `"<unk>"` and then the words, commonest first, with at most `size`
# entries in all.
#
# ```python
# commonest_words(["The dog saw the cat", "the dog"], size=5)  # → ["<pad>", "<unk>", "the", "dog", "cat"]
# ```
#
# Equally common words go in alphabetical order, as `sorted` gives them. `size` is at least 2.

# %% tags=["exercise"]
def commonest_words(texts, size):
    raise NotImplementedError  # replace this line with your answer


# %% tags=["check"]
exercise("commonest_words").check(commonest_words)

# %% [markdown]
# ## An embedding is a table that learns
#
# Could we feed the ids to a linear layer? It would multiply them by a weight, and so treat `m` as
# halfway between `l` and `n`. But an id is only a label, and its size means nothing.
#
# Chapter 06 had a way to write a label with no size: as a **one-hot** vector, all zeros but for a
# 1 at that label's position. To keep the numbers few, we try it with a toy vocabulary of five
# tokens. We multiply by a table of weights, as a linear layer would.
#
# **Predict:** `o` has id 2, so it becomes `[0, 0, 1, 0, 0]`. What is that vector times the table?

# %% name="one-hot"
small_vocabulary = ["<pad>", "l", "o", "s", "t"]
table = torch.tensor([[0.0, 0], [1, 0], [0, 2], [3, 2], [-1, 1]])  # (tokens, 2)
oslo = torch.tensor([2, 3, 1, 2])

one_hot = F.one_hot(oslo, num_classes=5).float()  # (4, 5)
one_hot @ table


# %% [markdown]
# The product takes 0 times row 0, 0 times row 1, 1 times row 2, and 0 times each of the others.
# All that is left is row 2, which is `[0, 2]`. The 1 *picks a row*. Both `o`s of "oslo" pick the
# same one.

# %% alt="The one-hot rows of o, s, l and o, times a table of five rows, give four vectors. The row for the first o is coloured in all three: its 1 picks the table's row 2, which is 0 and 2." name="lookup"
def draw_lookup(position=0):
    ch19.draw_lookup(table, oslo, small_vocabulary, position)


draw_lookup()

# %% tags=["slider"]
slider(draw_lookup, position=range(4))

# %% [markdown]
# Real vocabularies have tens of thousands of tokens, and nearly all that multiplying would be by
# zero. Indexing picks the same rows directly. A token's row is called its **embedding**, and
# `nn.Embedding(tokens, width)` is a layer that holds such a table as its parameter and indexes
# it. It starts with random numbers, so we copy ours in.

# %%
lookup = nn.Embedding(5, 2)
lookup.load_state_dict({"weight": table})

print("indexing gives the same:    ", torch.equal(table[oslo], one_hot @ table))
print("nn.Embedding gives the same:", torch.equal(lookup(oslo), one_hot @ table))
with expect_error(IndexError, "out of range"):
    lookup(torch.tensor([5]))  # the ids of five tokens run from 0 to 4

# %% [markdown]
# Nobody fills in the table by hand. It is trained like any other weight. To see how, take the sum
# of the four vectors as a stand-in for a loss.
#
# **Predict:** which rows of the table get a gradient? Which gets the largest?

# %% name="row-gradients"
lookup.zero_grad()
lookup(oslo).sum().backward()
for token, gradient in zip(small_vocabulary, lookup.weight.grad):
    print(f"{token:<6}", gradient.tolist())

# %% [markdown]
# Each use of a row sends its gradient back to that row. The row of `o` was used twice and gets
# two shares. The row of `t` had no part in the result, and gets none. Here is the table after one
# step of gradient descent, with a learning rate of 0.1.

# %%
table - 0.1 * lookup.weight.grad

# %% [markdown]
# The vector of `o` has moved from `[0, 2]` to `[-0.2, 1.8]`, and that of `t` is still `[-1, 1]`.
# So a token's vector learns only from the texts that contain it. That is why a token seen once or
# twice is of little use: its row is still mostly the random numbers that it started with.
#
# An embedding layer, then, is a linear layer on one-hot inputs, computed by looking up rows. We
# shall watch a real one learn, once we can make batches.
#
# ## Texts of different lengths
#
# A batch is one rectangular tensor, but texts differ in length. So we fill up the short ones with
# the reserved id 0, which is called **padding**. `pad_sequence` does that, and with
# `batch_first=True` it makes each text a row. To remember which entries are real tokens, we keep
# a `bool` **mask** of the same shape. As in chapter 18, the dimension along the text is called
# `time`.

# %% alt="The ids of oslo, lot and so as three rows of four, filled up with zeros on the right. Beside them is the mask, which is false at those zeros." name="padding"
lot, so = torch.tensor([1, 2, 4]), torch.tensor([3, 2])
padded = pad_sequence([oslo, lot, so], batch_first=True)  # (batch, time)
mask = padded != 0
ch19.draw_padded(padded, mask, ["oslo", "lot", "so"])


# %% [markdown]
# ### Exercise: pad a batch
#
# `padded != 0` works because no real token of ours has id 0. Some tokenizers reserve no id, and
# pad with one that also occurs in texts. Write `pad_batch(sequences, pad)`. From a list of `int64`
# vectors it makes `(ids, mask)`: the vectors as rows, filled up on the right with `pad` to the
# length of the longest, and a `bool` mask that is true at real tokens.
#
# ```python
# ids, mask = pad_batch([torch.tensor([5, 9, 7]), torch.tensor([4])], pad=9)
# ids  # → [[5, 9, 7], [4, 9, 9]]
# mask  # → [[True, True, True], [True, False, False]]
# ```
#
# As you see, a real token may equal `pad`. The list is never empty, and its order is kept.

# %% tags=["exercise"]
def pad_batch(sequences, pad):
    raise NotImplementedError  # replace this line with your answer


# %% tags=["check"]
exercise("pad_batch").check(pad_batch)

# %% [markdown]
# ### What padding does to a mean
#
# A classifier needs one vector for the whole text. Making one out of many is called **pooling**,
# and the easiest way is the mean. For "so", the mean of `[3, 2]` and `[0, 2]` is `[1.5, 2]`.
#
# **Predict:** the padding's vector is `[0, 0]`. Does it change the mean for "so"? (`F.pad` in the
# cell adds 14 zeros on the right.)

# %% name="padded-mean"
looked_up = lookup(padded)  # (batch, time, features)
masked = looked_up.sum(dim=1) / mask.sum(dim=1, keepdim=True)

print("alone:           ", lookup(so).mean(dim=0).tolist())
print("padded to 4:     ", looked_up.mean(dim=1)[2].tolist())
print("padded to 16:    ", lookup(F.pad(so, (0, 14))).mean(dim=0).tolist())
print("real tokens only:", masked[2].tolist())

in_one_go = F.embedding_bag(padded, table, mode="mean", padding_idx=0)  # PyTorch's own
print("the same as embedding_bag:", torch.allclose(masked, in_one_go))


# %% [markdown]
# It does. The zeros add nothing to the sum, but they are counted, so we divided by 4 in place
# of 2. The result for a text now depends on the longest text that happens to share its batch, and no
# error tells you so. A model with this bug is trained on means that padding has shrunk. When you
# later give it a single text, which needs no padding, it gets far larger numbers than it is used
# to.
#
# Dividing by the number of *real* tokens mends it. This gives you a test for any text model:
# **a text must get the same result alone as in a padded batch**.
#
# ### Exercise: the mean of the real tokens
#
# Our repair summed over the padding too, which is harmless only while its vectors are zero. Once
# they have been through another layer, they are not. Write `masked_mean(x, mask)`. `x` holds `n`
# texts of `t` tokens, with `d` floats for each token, and `mask` is a `bool` tensor of shape `(n,
# t)`. Return the `(n, d)` mean over each text's real tokens.
#
# ```python
# x = torch.tensor([[[3.0, 2], [0, 2], [9, 9]]])
# masked_mean(x, torch.tensor([[True, True, False]]))  # → [[1.5, 2]]
# ```
#
# The padding may be anywhere in a text, and every text has a real token. Change neither tensor.

# %% tags=["exercise"]
def masked_mean(x, mask):
    raise NotImplementedError  # replace this line with your answer


# %% tags=["check"]
exercise("masked_mean").check(masked_mean)

# %% [markdown]
# ### What padding does to a GRU
#
# A GRU pools in another way: it reads one token at a time, and its last hidden state stands for
# the text. Here a small, untrained one reads "oslo" and "lost", each followed by eight tokens of
# padding.
#
# **Predict:** can you still tell the two words apart by the last state?

# %% alt="The three numbers of a hidden state over twelve steps, for oslo and for lost. The two words differ at their fourth and last letter. Over the padding the lines run together, and they end at the same values." name="padded-states"
torch.manual_seed(0)
small_gru = nn.GRU(2, 3, batch_first=True)
lost = torch.tensor([1, 2, 3, 4])
states, _ = small_gru(lookup(F.pad(torch.stack([oslo, lost]), (0, 8))))  # (2, 12, 3)
ch19.draw_states(states, ["oslo", "lost"])

apart = (states[0] - states[1]).abs().sum(dim=1)  # at each step
assert apart[-1] < apart[3] / 20

# %% [markdown]
# Hardly. Each word has three lines, one for each number of the state. After the four letters, the
# two words have different states, and those are the ones that we want. But the GRU takes a step
# for a vector of zeros as for any other. Each such step wipes out more of what it had read, until
# the words look alike.
#
# **Packing** tells the GRU where each text ends. `pack_padded_sequence` takes the batch and the
# true lengths, and arranges the real tokens step by step. All three of our texts take the first
# two steps, then "so" drops out, and then "lot". (`enforce_sorted=False` lets the texts come in
# any order of length.)
#
# A GRU returns two things, and this time we want the second: each text's last hidden state. We
# apply our test to "so".

# %% name="packing"
lengths = mask.sum(dim=1)
packed = pack_padded_sequence(looked_up, lengths, batch_first=True, enforce_sorted=False)
print("lengths:", lengths.tolist(), " texts in each step:", packed.batch_sizes.tolist())

_, alone = small_gru(lookup(so)[None])  # (layers, batch, features), with one layer
_, from_padded = small_gru(looked_up)
_, from_packed = small_gru(packed)
print("padded, the same as alone:", torch.allclose(from_padded[0, 2], alone[0, 0], atol=1e-6))
print("packed, the same as alone:", torch.allclose(from_packed[0, 2], alone[0, 0], atol=1e-6))


# %% [markdown]
# ### Exercise: find the bug
#
# You can also do without packing, and pick the right states afterwards. `final_states(states,
# mask)` gets all of a GRU's states, `(batch, time, features)`, and the mask of texts that are
# padded on the right. It should return each text's state at its last real token.
#
# ```python
# states = torch.tensor([[[1.0], [2], [3]], [[4], [5], [6]]])
# final_states(states, torch.tensor([[True, True, True], [True, False, False]]))  # → [[3], [4]]
# ```
#
# Every text has a real token. This version passed its author's test, on a single text. Mend it.

# %% tags=["exercise"]
def final_states(states, mask):
    last = mask.sum(dim=1).max() - 1
    return states[:, last]


# %% tags=["check"]
exercise("final_states").check(final_states)


# %% [markdown]
# ## Where is this town?
#
# Now we can train. A `DataLoader` normally stacks its examples, which fails when their lengths
# differ. Its `collate_fn` argument takes a function of ours, which gets a list of `(ids, label)`
# examples and makes a mini-batch of them. That way each mini-batch is padded only to its own
# longest name, as the shapes of the first four show.

# %% name="collate"
def collate(examples):
    sequences = [ids for ids, label in examples]
    labels = [label for ids, label in examples]
    return pad_sequence(sequences, batch_first=True), torch.stack(labels)


def batches_of(names, y, shuffle=False):
    examples = [(to_ids(name), label) for name, label in zip(names, y)]
    return DataLoader(examples, batch_size=128, shuffle=shuffle, collate_fn=collate)


train_batches = batches_of(names_train, y_train, shuffle=True)
valid_batches = batches_of(names_valid, y_valid)
[tuple(ids.shape) for ids, labels in valid_batches][:4]


# %% [markdown]
# Here are two models. The first takes the mean of a name's embeddings, and is called a **bag of
# embeddings** because the order of the tokens is lost. The second reads them in order.
# `padding_idx=0` makes row 0 of the table zero, and keeps it so.

# %% name="models"
class Bag(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.embedding = nn.Embedding(len(vocabulary), width, padding_idx=0)
        self.head = nn.Linear(width, len(regions))

    def forward(self, ids):  # (batch, time)
        lengths = (ids != 0).sum(dim=1, keepdim=True)
        return self.head(self.embedding(ids).sum(dim=1) / lengths)


class Reader(nn.Module):
    def __init__(self, width, hidden):
        super().__init__()
        self.embedding = nn.Embedding(len(vocabulary), width, padding_idx=0)
        self.gru = nn.GRU(width, hidden, batch_first=True)
        self.head = nn.Sequential(nn.Dropout(0.2), nn.Linear(hidden, len(regions)))

    def forward(self, ids):
        lengths = (ids != 0).sum(dim=1).cpu()  # packing wants them on the CPU
        x = self.embedding(ids)  # (batch, time, width)
        x = pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        _, last = self.gru(x)
        return self.head(last[0])


# %% [markdown]
# Chapter 07's `fit` trains both as it stands. We give it chapter 06's cosine schedule. A
# `patience` as long as the run never stops early, but still ends on the best epoch's weights.

# %%
def train(model, batches, valid, epochs=6, lr=0.01):
    model.to(device)
    loss_fn = nn.CrossEntropyLoss()
    optimizer = torch.optim.AdamW(model.parameters(), lr=lr, weight_decay=0.1)
    cosine = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=epochs)
    fit(
        model,
        batches,
        valid,
        loss_fn,
        optimizer,
        epochs=epochs,
        patience=epochs,
        scheduler=cosine,
    )
    return model


# %% [markdown]
# ### What an embedding learns
#
# With a width of 2, each character's embedding is a point that we can draw. We train such a bag
# on three of the regions. It is only to be looked at, so it needs no validation examples of its
# own.
#
# **Predict:** ä, ö, ü and ß start at random places. Where will they end up?

# %% alt="Letters as points in a plane. Before training they are mixed together. Afterwards the German letters lie in one direction, the long vowels of South Asia in another, and the accented letters of Latin America in a third, with the common letters in the middle." name="letters"
three = [regions.index(region) for region in ["Germany", "South Asia", "Latin America"]]
chosen = [i for i, region in enumerate(y_train.tolist()) if region in three]
names_chosen, y_chosen = [names_train[i] for i in chosen], y_train[chosen]
chosen_batches = batches_of(names_chosen, y_chosen, shuffle=True)

torch.manual_seed(SEED)
flat_bag = Bag(width=2)
before = flat_bag.embedding.weight.detach().clone()
train(flat_bag, chosen_batches, chosen_batches, lr=0.1)
after = flat_bag.embedding.weight.detach().cpu()
ch19.draw_letters([before, after], vocabulary, names_chosen, y_chosen)

german, others = after[to_ids("äöüß")], after[to_ids("āīãóí")]  # cdist gives distances
assert torch.cdist(german, german).mean() < torch.cdist(german, others).mean() / 2

# %% [markdown]
# They end up on the same side. (We coloured a letter if nine in ten of its uses are in one
# region.) Nobody told the model that these four letters are related. Each is evidence for
# "Germany", so the gradients pushed their rows the same way. Letters that are common everywhere
# stay nearer the middle. **Tokens that play the same part get similar vectors.** The same happens
# to words in a large model, and the second half of this chapter makes use of it.
#
# ### A baseline from counts
#
# The usual baseline for text has no embedding. It only counts. Each text becomes one long vector,
# with a place for every token of the vocabulary, in three steps.
#
# 1. Count how often each token occurs in this text. That is its *term frequency*.
# 2. Multiply by a weight that is larger the fewer texts contain the token, since a token that is
#    everywhere tells texts apart badly. That is its *inverse document frequency*.
# 3. Divide the vector by its **norm**, the square root of the sum of its squares, so that long
#    and short texts are comparable. `F.normalize` does that.
#
# The result is called **TF-IDF**. We work it out for three names, with words as the tokens.

# %% name="tf-idf"
saints = ["san pedro", "san juan", "san juan del rio"]
words = ["del", "juan", "pedro", "rio", "san"]
tf = torch.tensor([[name.split().count(word) for word in words] for name in saints])  # (3, 5)

texts_with_word = (tf > 0).sum(dim=0)
idf = 1 + torch.log((1 + len(saints)) / (1 + texts_with_word))  # scikit-learn's formula
tfidf = F.normalize(tf * idf, dim=1)
print(words, tfidf.numpy().round(2), sep="\n")

built_in = torch.tensor(TfidfVectorizer().fit_transform(saints).toarray()).float()
print("the same as scikit-learn's TfidfVectorizer:", torch.allclose(tfidf, built_in))

# %% [markdown]
# Each row is a name. In the first, "pedro" and "san" occur once each. But every name has "san",
# so it gets the smaller number.
#
# A town's name is often a single word that no other town has. So in place of words we count runs
# of one to four characters, such as "burg". Those are **character n-grams**. The vectors go to
# **logistic regression**, which is one linear layer trained with cross-entropy.
#
# We take both from scikit-learn, where `make_pipeline` joins them into one model. Such a model
# needs no loop: its method `fit(x, y)` trains it, and `predict(x)` returns classes. `SGDClassifier`
# trains the layer by SGD, each class against all the others, and calls cross-entropy `"log_loss"`.
#
# We chose the **hyperparameters** of all three models, the settings that training does not learn,
# by a few tries on the validation names. One of them is `alpha`, which is scikit-learn's name for
# weight decay: the larger it is, the more the layer is penalised for large weights.
#
# **Predict:** put the bag, the GRU and the n-grams in order. The cell takes about 20 seconds.

# %% name="contest" tags=["nbval-ignore-output"]
torch.manual_seed(SEED)
bag = train(Bag(width=32), train_batches, valid_batches)
reader = train(Reader(width=32, hidden=96), train_batches, valid_batches)

# characters within words, 1 to 4 at a time, if at least 2 names have them
ngrams = TfidfVectorizer(analyzer="char_wb", ngram_range=(1, 4), min_df=2)
linear = SGDClassifier("log_loss", alpha=1e-5, random_state=SEED)
baseline = make_pipeline(ngrams, linear).fit(names_train, y_train)

ids_test = pad_sequence([to_ids(name) for name in names_test], batch_first=True)
answers = {
    "commonest region": y_train.mode().values,  # the mode is the commonest value
    "bag": predict(bag, ids_test).argmax(dim=1),
    "GRU": predict(reader, ids_test).argmax(dim=1),
    "n-grams": torch.tensor(baseline.predict(names_test)),
}
results = {rival: (answer == y_test).float().mean().item() for rival, answer in answers.items()}
for rival, accuracy in results.items():
    print(f"{rival:<18}test accuracy {accuracy:.2f}")

assert results["commonest region"] + 0.25 < results["bag"] < results["GRU"] - 0.1
assert 0.75 < results["GRU"] < results["n-grams"]

# %% [markdown]
# The GRU places about four towns in five, far more than the bag, which knows only which letters
# occur. But the baseline is a little better still. To see what it has found, look at the longer
# n-grams to which it gives the largest weights. (A `_` marks the edge of a word.)

# %% name="clues" tags=["nbval-ignore-output"]
clues = {}
for region, weights in zip(regions, linear.coef_):  # a weight for each n-gram
    ranked = ngrams.get_feature_names_out()[(-weights).argsort()]
    clues[region] = [ngram.replace(" ", "_") for ngram in ranked if len(ngram) >= 3][:8]
    print(f"{region:<21}", *clues[region])
assert "ton_" in clues["Britain and Ireland"] and "pur" in clues["South Asia"]

# %% [markdown]
# Short pieces such as "ton" and "pur" give many names away. The baseline is handed each such
# piece as a feature, while the GRU must learn to spot them from single letters. Run this baseline
# whenever you train a text model from scratch: it takes seconds, and it may be all that you need.
#
# How much did the care over padding matter? `ids_test` is padded to the longest of 2,500 names.
# We give it to the same trained layers, but take a plain mean and do not pack.
#
# **Predict:** how much accuracy does each model lose?

# %% tags=["nbval-ignore-output"]
with torch.no_grad():
    plain_mean = bag.embedding(ids_test.to(device)).mean(dim=1)
    _, unpacked = reader.gru(reader.embedding(ids_test.to(device)))
    careless = {"bag": bag.head(plain_mean), "GRU": reader.eval().head(unpacked[0])}

drop = {}
for rival, logits in careless.items():
    accuracy = (logits.argmax(dim=1).cpu() == y_test).float().mean().item()
    drop[rival] = results[rival] - accuracy
    print(f"{rival}: {results[rival]:.2f} with care, {accuracy:.2f} without")
assert 0 < drop["bag"] < drop["GRU"] / 2 and drop["GRU"] > 0.1

# %% [markdown]
# The GRU suffers badly, because it forgets the name while it reads the padding. The bag loses
# much less. Padding shrinks all of a name's numbers by the same factor, and were it not for the
# head's bias, the largest logit would stay the largest. In real work such a small loss is the
# more dangerous one: the score still looks plausible, so nobody goes looking for a bug.
#
# Now try some names of your own, in lower case. The cell also puts both models to the padding test.

# %% name="invented" tags=["nbval-ignore-output"]
invented = ["little snodbury", "oberkatzenbach", "novokoshkino", "xiaomaozhuang", "gattopoli"]
together = pad_sequence([to_ids(name) for name in invented], batch_first=True)
for name, probs in zip(invented, predict(reader, together).softmax(dim=1)):
    print(f"{name:<18}{regions[probs.argmax()]:<21}{probs.max():.0%}")

for model in (bag, reader):
    by_itself = predict(model, to_ids(invented[-1])[None])
    assert torch.allclose(by_itself, predict(model, together)[-1:], atol=1e-2)

# %% [markdown]
# ## Words and subwords
#
# Names are about spelling, but most text is about meaning, and a single character has none.
# Should whole words be the tokens? We turn to film titles from
# [Wikidata](https://www.wikidata.org) (CC0), 650 from each of four genres.
#
# **Predict:** we collect every word of 1,800 titles. What share of the words in the other 800
# will be unknown?

# %% name="unknown-words"
films = ch19.titles_by_genre(each=650)  # the genres take turns
titles, genres = list(films["text"]), list(films["label"])
words_train = " ".join(titles[:1800]).lower().split()
words_test = " ".join(titles[1800:]).lower().split()

known = set(words_train)
unknown = [word for word in words_test if word not in known]
print(f"{len(known)} words known, and {len(unknown) / len(words_test):.0%} of the rest unknown")
print(unknown[:8])


# %% [markdown]
# More than a third. The model would see `<unk>` in place of "creeping", which is just the word
# that might give a horror film away. More text would lower that share, but new names and
# misspellings never stop coming.
#
# The remedy is **subwords**: a common word is one token, and a rare word is spelt from a few
# pieces. **Byte-pair encoding**, or BPE, learns the pieces from data. Start with characters. Find
# the pair of neighbouring tokens that is commonest, and **merge** it into one new token. Repeat
# until the vocabulary is as large as you want.
#
# **Predict:** in "night", "light", "tight" and "high", three merges are made. What is "light" then?

# %%
def merge(tokens, pair):
    """Join every two neighbouring tokens that equal `pair`."""
    merged = []
    for token in tokens:
        if merged and (merged[-1], token) == pair:
            merged[-1] += token
        else:
            merged.append(token)
    return merged


def learn_merges(words, count):
    spelt, merges = [list(word) for word in words], []
    for _ in range(count):
        pairs = Counter()
        for tokens in spelt:
            pairs.update(pairwise(tokens))  # each token with the next
        merges.append(max(pairs, key=pairs.get))  # the commonest pair
        spelt = [merge(tokens, merges[-1]) for tokens in spelt]
    return merges, spelt


# %% name="merges"
for count in (1, 2, 3):
    made, spelt = learn_merges(["night", "light", "tight", "high"], count)
    print(
        f"merge {count}:", "+".join(made[-1]), "gives", ["|".join(tokens) for tokens in spelt]
    )

# %% [markdown]
# `i` and `g` stand together four times, and become `ig`. (So do `g` and `h`; the first found wins
# a tie.) Then `ig` and `h` merge, and then `igh` and `t`, so "light" is two tokens.
#
# The list of merges is the tokenizer. To cut a new word, you replay the merges in the order in
# which they were learned. We learn 200 from the titles, and try two words that were not in them.

# %% name="subwords"
merges, _ = learn_merges(words_train, 200)


def to_subwords(word, merges):
    tokens = list(word)
    for pair in merges:
        tokens = merge(tokens, pair)
    return tokens


for count in (0, 20, 200):
    cut = ["|".join(to_subwords(word, merges[:count])) for word in ["nightwalker", "loveliest"]]
    print(f"{count:>3} merges:  {cut[0]:<24}{cut[1]}")
assert "nightwalker" not in known and "loveliest" not in known

# %% [markdown]
# Neither word is unknown any more. Frequent pieces such as "night" and "love" have become tokens,
# and the rest is spelt out.
#
# In practice you would use the library `tokenizers` from Hugging Face, a company that also hosts
# many published models. It does the same, much faster. It breaks ties differently, so we compare
# only the first ten merges, by cutting every word with them.

# %%
library = tokenizers.Tokenizer(tokenizers.models.BPE())
size_wanted = len(set("".join(words_train))) + 10  # the characters, and ten merges
trainer = tokenizers.trainers.BpeTrainer(vocab_size=size_wanted, show_progress=False)
library.train_from_iterator(words_train, trainer)

print("our first merges:", *["+".join(pair) for pair in merges[:10]])
same = [library.encode(word).tokens == to_subwords(word, merges[:10]) for word in known]
print("the library cuts every word as we do:", all(same))


# %% [markdown]
# More merges mean a larger table and shorter sequences. A word is never lost as long as its
# characters are known. The tokenizers of many language models start from the 256 possible bytes
# in place of characters, and then no text is unknown at all.
#
# ### Exercise: the longest piece first
#
# The model of the next section uses a relative of BPE, **WordPiece**, which cuts a word without
# any list of merges. Write its rule as `longest_pieces(word, pieces)`: take the longest beginning
# of the word that is in the set `pieces`, and go on in the same way with the rest.
#
# ```python
# longest_pieces("unlocks", {"u", "un", "lo", "lock", "s"})  # → ["un", "lock", "s"]
# longest_pieces("unlocked", {"u", "un", "lo", "lock", "s"})  # → ["<unk>"]
# ```
#
# If at some point no piece fits, do not go back: the whole word is `["<unk>"]`. `word` is never
# empty.

# %% tags=["exercise"]
def longest_pieces(word, pieces):
    raise NotImplementedError  # replace this line with your answer


# %% tags=["check"]
exercise("longest_pieces").check(longest_pieces)

# %% [markdown]
# ## A model that has already read
#
# No model can learn from 1,800 titles that a mosquito is an insect. But it can learn that from
# other text beforehand, which is **pretraining**. A **sentence encoder** is a pretrained model
# that turns a text into one vector, so that texts of similar meaning get similar vectors.
#
# Ours is `all-MiniLM-L6-v2` (Apache 2.0), from Nils Reimers and the Sentence Transformers
# project, who built it on Microsoft's MiniLM. It was trained on about a billion pairs of texts
# that belong together, such as a question and its answer. The loss was low when the two texts of
# a pair got more similar vectors than texts of different pairs.
#
# The course's function `pretrained` downloads the model's files the first time, and returns their
# folder.

# %%
folder = pretrained("minilm")

# %% [markdown]
# Hugging Face's library `transformers` loads such a model, and the tokenizer that belongs to it.
# The model is an ordinary `nn.Module`, and arrives in evaluation mode. The tokenizer turns a list
# of texts into a dict of tensors; `"pt"` asks for PyTorch's.

# %% name="tokenizer"
with hide_known_notices():
    import transformers

    transformers.logging.disable_progress_bar()
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, model_max_length=256)
    encoder = transformers.AutoModel.from_pretrained(folder).to(device)

batch = tokenizer(["The nightwalker returns", "Jaws"], padding=True, return_tensors="pt")
for ids in batch["input_ids"]:
    print(*tokenizer.convert_ids_to_tokens(ids.tolist()))
print(batch["input_ids"], batch["attention_mask"], sep="\n")
print("its first layer:", encoder.get_input_embeddings())


# %% [markdown]
# You know all of this: subwords (`##` marks a piece that continues a word), ids, padding with 0,
# a mask written as ones and zeros, and an `nn.Embedding`. `[CLS]` and `[SEP]` are **special
# tokens** that this model expects at the start and the end.
#
# After the embedding come six layers, each of which mixes into every token's vector something of
# the other tokens' vectors. That design is a **transformer**. We use it unopened here, and
# [chapter 20](20_attention.ipynb) builds one. `encoder(**batch)` hands it the dict's entries as
# keyword arguments, the mask among them, so that its layers can ignore the padding too. It
# returns a vector of 384 numbers for each token. Our function `embed` pools those with a masked
# mean, and scales the result to a norm of 1.
#
# Two things keep the cost down. **Truncation** drops whatever follows a text's first 256 tokens.
# And we take the texts from shortest to longest, 32 at a time, so that each batch needs little
# padding. Each vector is then written to its text's original position.

# %%
@torch.no_grad()  # the whole function runs without gradients
def embed(texts, tokenizer, encoder):
    vectors = torch.empty(len(texts), encoder.config.hidden_size)
    order = torch.tensor([len(text) for text in texts]).argsort(stable=True)
    for positions in order.split(32):  # 32 texts of similar length
        some = [texts[i] for i in positions]
        batch = tokenizer(some, padding=True, truncation=True, return_tensors="pt")
        batch = batch.to(encoder.device)
        x = encoder(**batch).last_hidden_state  # (batch, time, features)
        mask = batch["attention_mask"][:, :, None]  # (batch, time, 1)
        vectors[positions] = ((x * mask).sum(dim=1) / mask.sum(dim=1)).cpu()
    return F.normalize(vectors, dim=1)


jaws = embed(["Jaws"], tokenizer, encoder)
in_company = embed(["The nightwalker returns", "Jaws"], tokenizer, encoder)
print(jaws.shape, "the same when padded:", torch.allclose(jaws[0], in_company[1], atol=1e-4))

# %% [markdown]
# How alike are two such vectors? Picture each as an arrow. When both have a norm of 1, their dot
# product is the cosine of the angle between them, and is called their **cosine similarity**. For
# `[1, 0]` it is 1 with `[1, 0]`, which points the same way, 0.8 with `[0.8, 0.6]`, 0 with `[0,
# 1]`, and −1 with `[-1, 0]`. One matrix product gives it for all pairs of texts.
#
# **Predict:** which is closer to the first sentence: the second, which shares no word with it, or
# the third, which shares three?

# %% alt="A grid of similarities between four sentences. The two about a dog and a puppy are similar, and so are the two about a bank and a lender. The other pairs are near zero." name="similarities"
sentences = [
    "The dog ran after the ball",
    "A puppy is chasing its toy",
    "The bank ran short after the crash",
    "A big lender has no money left",
]
sentence_vectors = embed(sentences, tokenizer, encoder)
similarities = sentence_vectors @ sentence_vectors.T
ch19.draw_similarities(similarities, sentences)
assert similarities[0, 1] > similarities[0, 2] + 0.1 and similarities[2, 3] > similarities[2, 0]

# %% [markdown]
# The second. TF-IDF on words would give that pair exactly 0, since it can only match what is
# spelt alike.
#
# ### Search by meaning
#
# Encode all the titles once, which takes about ten seconds. After that, a search is one more text
# to encode and one matrix product. `topk` gives the largest values and their positions. This is
# called **semantic search**.

# %%
title_vectors = embed(titles, tokenizer, encoder)  # (2600, 384)


# %% name="search"
def search(query):
    scores = title_vectors @ embed([query], tokenizer, encoder)[0]
    return [titles[i] for i in scores.topk(3).indices]


for query in ["creepy insects", "machines that think", "a very cold place", "getting married"]:
    print(f"{query}:\n   ", " / ".join(search(query)))
assert "Mosquito" in search("creepy insects")

# %% [markdown]
# We trained nothing, and the encoder was given only the titles. Try queries of your own, and look
# for failures too. Here are two. A vector records mostly what a text is *about*, and a "not"
# changes it little. So these queries find the very thing that they ask to leave out.

# %% name="negation"
for query in ["not about love", "a cheerful story with no ghosts"]:
    print(f"{query}:\n   ", " / ".join(search(query)))


# %% [markdown]
# ### Exercise: more like this
#
# A shop shows similar items beside each item. Write `similar_items(vectors, count)`. For each of
# the `(n, d)` vectors, find the `count` *others* with the highest cosine similarity, most similar
# first. Return their positions as an `int64` tensor of shape `(n, count)`.
#
# ```python
# vectors = torch.tensor([[1.0, 0], [5, 5], [2, 1], [-1, 3]])
# similar_items(vectors, count=2)  # → [[2, 1], [2, 0], [1, 0], [1, 2]]
# ```
#
# The vectors need not have a norm of 1, but none is all zeros. Leave them unchanged. `count` is
# less than `n`, and there are no ties.

# %% tags=["exercise"]
def similar_items(vectors, count):
    raise NotImplementedError  # replace this line with your answer


# %% tags=["check"]
exercise("similar_items").check(similar_items)

# %% [markdown]
# ### A classifier from a few examples
#
# Labels cost someone's time, so you often have few. Can we tell a film's genre from its title? We
# give logistic regression either the encoder's vectors or the TF-IDF n-grams that won on the
# towns. The encoder stays frozen, and neither model is tuned: both use scikit-learn's
# `LogisticRegression` as it comes. A handful of examples may be
# lucky ones, so we draw each training set three times, from the first 1,800 titles. `score` gives
# the accuracy on the other 800.
#
# **Predict:** guessing gives 0.25. How many examples of each genre does TF-IDF need, to match
# what the encoder does with 20?

# %% alt="Test accuracy against the number of training examples of each genre, from 5 to 400. The encoder rises from about 0.38 to 0.54. TF-IDF starts at guessing and stays well below it throughout." name="few-examples"
sizes = [5, 20, 50, 150, 400]
scores = {"encoder": torch.zeros(5, 3), "TF-IDF": torch.zeros(5, 3)}  # (size, draw)
torch.manual_seed(SEED)
for i, size in enumerate(sizes):
    for draw in range(3):
        fours = torch.arange(1800).reshape(450, 4)  # each row has one title of each genre
        few = fours[torch.randperm(450)[:size]].flatten().tolist()
        few_titles, few_genres = [titles[j] for j in few], [genres[j] for j in few]

        on_vectors = LogisticRegression().fit(title_vectors[few], few_genres)
        scores["encoder"][i, draw] = on_vectors.score(title_vectors[1800:], genres[1800:])

        pieces = TfidfVectorizer(analyzer="char_wb", ngram_range=(1, 4))
        on_counts = make_pipeline(pieces, LogisticRegression()).fit(few_titles, few_genres)
        scores["TF-IDF"][i, draw] = on_counts.score(titles[1800:], genres[1800:])

ch19.draw_few_examples(sizes, scores)

# %% tags=["nbval-ignore-output"]
genre_results = {rival: tried.mean(dim=1) for rival, tried in scores.items()}
print("examples of each", *[f"{size:>5}" for size in sizes])
for rival, means in genre_results.items():
    print(f"{rival:<16}", *[f"{mean:5.2f}" for mean in means])

lead = genre_results["encoder"] - genre_results["TF-IDF"]
assert lead.min() > 0.04 and lead[2] > 0.1
assert genre_results["encoder"][1] > genre_results["TF-IDF"][3]

# %% [markdown]
# More than 150, and this time the network wins at every size. To TF-IDF, a horror film with
# "vampire" in its title says nothing about the next with "werewolf". The encoder had the two
# words close together before we began:

# %%
vampire, werewolf, wedding = embed(["vampire", "werewolf", "wedding"], tokenizer, encoder)
print(
    "vampire is closer to werewolf than to wedding:",
    bool(vampire @ werewolf > vampire @ wedding),
)


# %% [markdown]
# Reusing what a model has learned on another task is **transfer learning**. With more examples
# and more time you could train the encoder's own weights as well, which is called
# **fine-tuning**.
#
# Neither accuracy gets near 1, because many titles do not reveal their genre. And the encoder may
# have met some of these films in its pretraining, which we cannot rule out.
#
# ### Exercise: batches that fit in memory
#
# This one is harder. `embed` takes 32 texts at a time, but 32 long texts need far more memory
# than 32 short ones. So large programs limit the *tokens* in a batch, padding included. Three
# texts of 2, 2 and 3 tokens have a padded size of 3 × 3 = 9.
#
# Write `token_batches(lengths, budget)`, where the list `lengths` holds each text's number of
# tokens. Go through the texts from shortest to longest, equal ones in their given order. Add each
# to the current batch, unless the padded size would then exceed `budget`; in that case start a
# new batch. Return the batches as lists of positions in `lengths`, which must stay unchanged.
#
# ```python
# token_batches([5, 2, 9, 3, 2], budget=9)  # → [[1, 4, 3], [0], [2]]
# ```
#
# A text that is longer than `budget` gets a batch to itself. No batch is empty.

# %% tags=["exercise"]
def token_batches(lengths, budget):
    raise NotImplementedError  # replace this line with your answer


# %% tags=["check"]
exercise("token_batches").check(token_batches)

# %% [markdown]
# ### What happens to Chinese?
#
# This encoder was trained on English. The next two sentences say "this film is very good" and
# "this film is very boring".
#
# **Predict:** will it raise an error? If not, how similar will it find them?

# %% name="chinese"
chinese = ["这部电影很好看", "这部电影很无聊"]
for text in chinese:
    print(*tokenizer.tokenize(text))

good, boring = embed(chinese, tokenizer, encoder)
print(f"similarity: {good @ boring:.2f}")

# %% [markdown]
# There is no error, and the vectors are identical. The vocabulary lacks most Chinese characters,
# so both sentences became the same ids, and no later layer can tell them apart. Always look at
# the tokens of your own texts. For any language but English, use a multilingual encoder, such as
# `sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2` (about 480 MB). The next section
# has a setting for it. Character n-grams work in any language, even one written without spaces.
#
# ## Your own texts
#
# You need a CSV or xlsx file with a column of texts and a column of labels, one label for each
# text, under a row of column names. Two classes of ten texts are the least that will run, and
# fifty of each make a better start.
#
# Put the file beside this notebook (on Colab, upload it), set `FILE`, and run the cells from here
# on. They use `embed`, so in a fresh kernel choose Run All. Without a file you get 2,000 of the
# film titles. Your texts stay on the computer that runs this notebook.

# %%
FILE = None  # such as "messages.csv", or r"C:\data\messages.csv"

TEXT_COLUMN = None  # the two columns' names, if the next cell asks for them
LABEL_COLUMN = None
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"  # or another name, or a folder
NEW_TEXTS = None  # a list of texts to classify at the end
MAX_EXAMPLES = 10_000  # of a larger table, a random sample is used
FILE_OPTIONS = {}  # for read_table, such as {"encoding": "big5"} or {"sheet": "2024"}

# %% [markdown]
# Real tables have empty cells, labels spelt in two ways, rare classes and repeated texts.
# `clean_and_split` deals with those, and splits each class into training, validation and test
# examples. It cannot spot texts that are *nearly* the same, such as filled-in forms, and those
# will flatter every score.
#
# Read what the cell prints, and see whether it has understood your table. If a message suggests
# an argument for `read_table`, put it in `FILE_OPTIONS`. For example, a label "NA" counts as
# missing, unless you write `{"keep": ["NA"]}`.

# %%
own_table = ch19.titles_by_genre(each=500) if FILE is None else read_table(FILE, **FILE_OPTIONS)
classes, own_train, own_valid, own_test = ch19_own_texts.clean_and_split(
    own_table, TEXT_COLUMN, LABEL_COLUMN, MAX_EXAMPLES
)
ch19_own_texts.check_texts(own_train.texts + own_valid.texts + own_test.texts, ENCODER)

# %% [markdown]
# We encode each text once. `load_encoder` does what our two loading cells did.

# %%
own_tokenizer, own_encoder = ch19_own_texts.load_encoder(ENCODER)
own_encoder.to(device)
vectors_train = embed(own_train.texts, own_tokenizer, own_encoder)
vectors_valid = embed(own_valid.texts, own_tokenizer, own_encoder)
vectors_test = embed(own_test.texts, own_tokenizer, own_encoder)

# %% [markdown]
# The head is logistic regression again, now in PyTorch, and the validation examples decide when
# it stops. On the test examples it faces two baselines: the commonest class, and TF-IDF with its
# weight decay chosen on the same validation examples.
#
# With few test examples, a lead can be luck. So the verdict looks at those that only one of two
# models got right. If the models were equally good, each of these would go either way, like the
# toss of a coin. 9 against 5 happens easily. 20 against 5 does not, and the verdict says
# "clearly" when coins would give so uneven a result less than one time in twenty.

# %% tags=["nbval-ignore-output"]
torch.manual_seed(SEED)
head = nn.Linear(vectors_train.shape[1], len(classes)).to(device)
optimizer = torch.optim.AdamW(head.parameters(), lr=0.01)
own_batches = TensorBatches(vectors_train, own_train.y, batch_size=128, shuffle=True)
valid = [(vectors_valid, own_valid.y)]
fit(head, own_batches, valid, nn.CrossEntropyLoss(), optimizer, epochs=300, patience=10)

own_answers = ch19_own_texts.baseline_answers(own_train, own_valid, own_test)
own_answers["encoder"] = predict(head, vectors_test).argmax(dim=1)
own_results = ch19_own_texts.give_verdict(own_answers, own_test.y, classes)
assert FILE is not None or own_results["encoder"] > own_results["TF-IDF"] + 0.04

# %% [markdown]
# On the film titles, the encoder clearly beats both. On your texts TF-IDF may win, as it did for
# the towns. Then use the three lines that made `baseline` there, with `own_train.texts` and
# `own_train.y`.
#
# The head's weights are useless without the encoder's name and the order of the classes, so
# `torch.save` writes all three to one file, replacing any earlier one. `classify` uses nothing
# from training but that file. `weights_only=True` lets it load only tensors and plain values.

# %%
path = Path("outputs", "19_text", "classifier.pt")
path.parent.mkdir(parents=True, exist_ok=True)
torch.save({"encoder": str(ENCODER), "classes": classes, "head": head.state_dict()}, path)


def classify(texts, path):
    saved = torch.load(path, map_location="cpu", weights_only=True)
    ch19_own_texts.check_texts(texts, saved["encoder"])
    x = embed(texts, *ch19_own_texts.load_encoder(saved["encoder"]))
    logits = F.linear(x, saved["head"]["weight"], saved["head"]["bias"])  # what nn.Linear does
    probs, numbers = logits.softmax(dim=1).max(dim=1)
    return [saved["classes"][i] for i in numbers], probs.tolist()


# %% [markdown]
# Until you set `NEW_TEXTS`, it reads three titles that we made up, or five of your own test
# texts. Beside each answer is the probability that the model gives it. It names one of its
# classes for any text at all, even one that belongs to none.

# %% tags=["nbval-ignore-output"]
made_up = ["The Ghoul in the Cellar", "Two Hearts in Lisbon", "Last Shuttle to Neptune"]
new_texts = NEW_TEXTS or (made_up if FILE is None else own_test.texts[:5])
for text, label, prob in zip(new_texts, *classify(new_texts, path)):
    print(f"{label:<12}{prob:>5.0%}   {text[:70]}")

if FILE is None:
    assert classify(made_up, path)[0] == ["Horror", "Romance", "Sci-Fi"]

# %% [markdown]
# ## Going deeper: one word, two meanings
#
# An embedding table has one row for "bank", whether the text is about money or a river. What do
# the encoder's six layers add? We follow that token through three sentences, and compare its
# vector in the first with those in the other two.

# %%
banks = ["the bank lent us money", "the bank raised its fees", "the bank of a muddy river"]
bank_batch = tokenizer(banks, padding=True, return_tensors="pt").to(device)
with torch.no_grad():
    stages = {
        "from the table": encoder.get_input_embeddings()(bank_batch["input_ids"]),
        "after six layers": encoder(**bank_batch).last_hidden_state,
    }

for stage, token_vectors in stages.items():
    money, fees, river = F.normalize(token_vectors[:, 2], dim=1)  # [CLS], the, bank
    print(f"{stage:<18}money and fees {money @ fees:.2f}   money and river {money @ river:.2f}")

swapped = embed(["dog bites man", "man bites dog"], tokenizer, encoder)
print("the order of words makes a difference:", not torch.allclose(*swapped, atol=1e-3))

# %% [markdown]
# The table gives the same vector three times. After the layers, each "bank" has taken in its
# neighbours, and the one by the river has moved furthest. Such vectors are called **contextual
# embeddings**. It is also why this encoder can pool with a mean and not be a mere bag: the order
# of the words has already had its effect.
#
# ## Recap
#
# | You want to | You use | Watch for |
# |---|---|---|
# | turn text into ids | a tokenizer and its vocabulary | unknown tokens |
# | keep rare words | subwords, such as BPE's | characters that it never saw |
# | turn ids into vectors | `nn.Embedding(tokens, width)` | ids beyond the table |
# | batch texts | `pad_sequence` in a `collate_fn`, and a mask | results that change with padding |
# | get one vector for a text | a masked mean, or a GRU on a packed batch | a mean forgets order |
# | have a baseline | TF-IDF and logistic regression | it may win |
# | search, or learn from few labels | a pretrained sentence encoder | its language, and truncation |
#
# ## Quiz
#
# **1.** How many parameters are in `nn.Embedding(1000, 16)`, and what shape does it make of ids of
# shape `(8, 20)`?
#
# <details><summary>Answer</summary>
#
# 16,000, with no bias. The result is `(8, 20, 16)`: each id is replaced by its row.
#
# </details>
#
# **2.** Which of our bag and our GRU can tell "hamburg" from "grubham"?
#
# <details><summary>Answer</summary>
#
# Only the GRU. A mean of the same rows is the same in any order.
#
# </details>
#
# **3.** You pool with the largest value of each feature in place of the mean. The padding's
# vector is zero. Do you still need the mask?
#
# <details><summary>Answer</summary>
#
# Yes. Where all of a text's real values are negative, the padding's 0 is the largest.
#
# </details>
#
# **4.** Two long reviews share their first 300 words. One ends in praise, and the other in a
# complaint. How do their vectors from `embed` differ?
#
# <details><summary>Answer</summary>
#
# Not at all, since both endings were truncated. You could encode a long text in parts.
#
# </details>
#
# This cell puts the four answers to the test. It prints nothing if they hold.

# %%
layer = nn.Embedding(1000, 16)
assert sum(parameter.numel() for parameter in layer.parameters()) == 16_000
assert layer(torch.zeros(8, 20, dtype=torch.int64)).shape == (8, 20, 16)

anagrams = torch.stack([to_ids("hamburg"), to_ids("grubham")])
assert torch.allclose(*predict(bag, anagrams), atol=1e-4)
assert not torch.allclose(*predict(reader, anagrams), atol=0.1)

just_t = torch.tensor([4])  # its vector is [-1, 1]
assert lookup(just_t).amax(dim=0)[0] == -1 and lookup(F.pad(just_t, (0, 1))).amax(dim=0)[0] == 0

reviews = ["and so on " * 100 + ending for ending in ["I loved it", "I want a refund"]]
assert torch.allclose(*embed(reviews, tokenizer, encoder), atol=1e-5)

# %% [markdown]
# ## Further reading
#
# - Sennrich, Haddow and Birch,
#   [Neural Machine Translation of Rare Words with Subword Units](https://arxiv.org/abs/1508.07909),
#   brought byte-pair encoding to neural networks.
# - Reimers and Gurevych, [Sentence-BERT](https://arxiv.org/abs/1908.10084): how a sentence encoder
#   is trained on pairs.
# - Wang and others, [MiniLM](https://arxiv.org/abs/2002.10957): how a large model teaches a small
#   one, such as ours.
# - PyTorch's pages on
#   [`nn.Embedding`](https://docs.pytorch.org/docs/stable/generated/torch.nn.Embedding.html) and
#   [`pack_padded_sequence`](https://docs.pytorch.org/docs/stable/generated/torch.nn.utils.rnn.pack_padded_sequence.html)
#   list their other options.

# %% [markdown] tags=["next"]
# **Next:** you have used a transformer without looking inside. In [chapter
# 20](20_attention.ipynb) you build one, and it learns to write.

# %%
progress("19")
