"""Chapter 16 is a template. These tests run its real cells on awkward tables, with only the settings replaced."""

import ast
import contextlib
import csv
import io
import re
import warnings
from functools import cache
from types import SimpleNamespace
from unittest import mock

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import torch

import course_utils
from course_utils.chapters import ch16_settings
from course_utils.tables.dates import as_dates, is_month_first
from tools import NOTEBOOKS
from tools.build import pairs


@cache
def lesson_cells():
    cells = pairs.code_cells(pairs.read_source(NOTEBOOKS / "16_your_own_data.py"))[:-1]
    return [cell for cell in cells if not {"setup", "exercise", "check"} & set(pairs.tags(cell))]


def draw_and_close():
    plt.gcf().draw_without_rendering()  # a bad formula or a missing glyph shows only now
    plt.close("all")


def cell_with(code):
    (found,) = [cell.source for cell in lesson_cells() if code in cell.source]
    return found


def run_chapter(draw=False, until=None, names=None, **settings):
    """The chapter's variables after Run All, with what it printed as `said`. A warning is an error.

    It stops once the variable `until` exists. `names` are those of a kernel that has been used before.
    """
    names = {} if names is None else names
    names["figures"] = []
    with contextlib.redirect_stdout(io.StringIO()) as printed, warnings.catch_warnings(), plt.rc_context():
        warnings.simplefilter("error")
        course_utils.setup()
        for cell in lesson_cells():
            if until in names:
                break
            exec(cell.source, names)
            if "ch16" in names and not draw:
                names["ch16"] = mock.Mock()
            if plt.get_fignums():
                names["figures"].append(plt.gcf())
                draw_and_close()
            if cell.source.startswith("FILE = "):
                assert set(settings) <= set(names)
                names.update(settings)
    return SimpleNamespace(**names, said=printed.getvalue())


def run_on(table, target, **settings):
    pd.DataFrame(table).to_csv("table.csv", index=False)
    return run_chapter(FILE="table.csv", TARGET=target, **settings)


def only_functions():
    """What a fresh kernel has after the chapter's imports and definitions, with no training."""
    names = {}
    for cell in lesson_cells():
        for node in ast.parse(cell.source).body:
            if isinstance(node, ast.Import | ast.ImportFrom | ast.FunctionDef):
                exec(ast.unparse(node), names)
    return SimpleNamespace(**names)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_what_the_prose_says_of_the_penguins():
    run = run_chapter()
    results = run.results.set_index("model")
    assert len(run.train) == 201 and run.used["Comments"] == "category" and "Sample Number" in run.used
    assert 0.84 < results.accuracy[run.winner] < 0.96 and results.verdict["dummy"] == "clearly worse"
    for name in ("linear", "boosting", "network"):
        assert not results.verdict[name].startswith("clearly") and results.error[name] > run.valid_losses[name]
    assert not run.raw.duplicated(["studyName", "Individual ID"]).any() and run.raw["studyName"].nunique() == 3
    assert set(sorted(run.alone, key=run.alone.get)[-2:]) == {"Culmen Depth (mm)", "Body Mass (g)"}


def houses(rng, n=268):
    area, town = rng.uniform(30, 200, n).round(1), rng.choice(["北京", "=上海", "<b>x</b>", "7"], n)
    price = 1e12 * (area + 20 * (town == "7") + rng.normal(0, 5, n))
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, n), unit="D")
    return pd.DataFrame(
        {
            "编号": rng.permutation(n) + 1000,
            r"$\area$ $": area,
            "=town": town,
            "_sold": [day.strftime(rng.choice(["%Y-%m-%d", "%m/%d/%Y", "%d %b %Y"])) for day in days],
            "ratio": np.where(rng.random(n) < 0.1, -np.inf, rng.normal(size=n) * 1e-12),
            "street": [f"street {i}" for i in rng.integers(0, 70, n)],
            "note": [f"a remark on house {i}" for i in range(n)],
            "country": "中国",
            "empty": np.nan,
            "with tax": 1.2 * price,
            r"价格 $\x$": price,
        }
    )


def test_regression_with_every_kind_of_column(rng):
    table, target = houses(rng, 270), r"价格 $\x$"
    table.loc[:2, target] = [np.nan, np.inf, np.nan]
    run = run_on(pd.concat([table, table[10:15]]), target, draw=True, KEEP_COPIES=False)
    kinds = {r"$\area$ $": "number", "=town": "category", "_sold": "US date", "ratio": "number", "street": "category"}
    assert run.task == "regression" and run.used == kinds
    for sentence in [
        "have no target: 3.",
        "Copies of other rows left out: 5.",
        "`编号` is left out: it looks like an id",
        "`note` is left out: it is an id or free text",
        "`country` is left out: it never varies",
        "`empty` is left out: it is empty",
        "`with tax` is left out: it gives the target away",
        r"`$\area$ $` predicts very well alone",
        "`ratio`: infinite values",
        "get the training median",
        "`street`: its rarest categories share one column",
        "To learn from text, see chapter 19",
    ]:
        assert sentence in run.said
    assert sorted([*run.train.index, *run.valid.index, *run.test.index]) == list(range(3, 270))
    scaler = run.encoder[0].named_transformers_["pipeline"][-1]
    assert scaler.mean_[0] == pytest.approx(run.train[r"$\area$ $"].mean())
    assert run.figures[-1].axes[0].lines[0].get_xdata() == pytest.approx(run.test[target].to_numpy())
    assert len(run.train) % run.batch_size == 1
    assert run.winner == min(run.valid_losses, key=run.valid_losses.get)
    assert (run.results.set_index("model")["R²"].drop("dummy") > 0.85).all()

    expected = run.on_test[run.winner] * run.std + run.mean
    assert run.predictions["prediction"].to_numpy() == pytest.approx(expected)
    written = (run.folder / "predictions.csv").read_text(encoding="utf-8-sig")
    assert "北京" in written and not any(cell[:1] == "=" for row in csv.reader(written.splitlines()) for cell in row)


def test_second_file_and_every_model_from_the_saved_files_alone(rng):
    n = 150
    code, size = rng.choice(["007", "12", "A", "B"], n), rng.normal(size=n)
    label = np.where(code == "007", "$a$ 猫", np.where(size + rng.normal(0, 0.3, n) > 0, "<b>", r"_\b")).astype(object)
    label[:4] = ["one", "two", "two", None]
    table = {"code": code, "size": size, "extra": rng.normal(size=n), "copy": label, "label": label}
    new = {"other": ["x", "y", "z"], "extra": np.nan, "size": [2.0, 2.0, -2.0], "code": [7.0, np.nan, 99.0]}
    course_utils.write_csv(pd.DataFrame(new), new_file := "outputs/16_your_own_data/predictions.csv")
    before = course_utils.read_table(new_file)

    run = run_on(table, "label", NEW_FILE=new_file, draw=True)
    assert run.train["label"].isin(["one", "two"]).sum() == 3
    assert "Class `one` is in no test row" in run.said and set(run.kinds) - set(run.used) == {"copy"}
    assert run.predictions["prediction"].tolist() == ["$a$ 猫", "<b>", r"_\b"]
    assert "`code`: unseen categories (1)" in run.said and "`extra` is empty in these rows" in run.said
    assert course_utils.read_table(new_file).equals(before) and "predictions_2.csv" in run.said

    fresh, card = only_functions(), run.folder / "card.json"
    assert torch.load(run.folder / "network.pt", weights_only=True).keys() == run.network.state_dict().keys()
    for name, answer in run.on_test.items():
        released = {key: value for key, value in run.card.items() if key not in ("split", "dates")}
        card.write_text(run.json.dumps(released | {"winner": name}), encoding="utf-8")
        assert fresh.predict_rows(run.test, run.folder)["probability"].to_numpy() == pytest.approx(answer.max(axis=1))
    with pytest.raises(ValueError, match="missing.*code.*size"):
        fresh.predict_rows(run.test[["extra"]], run.folder)
    pd.DataFrame({"code": "A", "size": [*range(29), "unknown"], "extra": 1}).to_csv("worded.csv", index=False)
    with pytest.raises(ValueError, match=r"`size`.*NEW_FILE_OPTIONS = {'sep': ',', 'missing': \['unknown'\]}"):
        fresh.predict_rows(fresh.ch16_new_rows.read_new_file("worded.csv", {"sep": ","}), run.folder)


def test_settings_overrule_the_guesses(rng):
    stars = rng.integers(1, 6, 100)
    table = pd.DataFrame({"year": range(1900, 2000), "zip": rng.choice([10, 20], 100), "x": rng.normal(size=100)})
    table = table.assign(copy=stars, stars=stars).iloc[[*range(100), 0]]
    settings = {"KEEP": ["year", "copy"], "DROP": ["x"], "KINDS": {"zip": "category"}}
    run = run_on(table, "stars", until="used", TASK="regression", **settings)
    assert run.guess_task(run.target) == "classification" and not run.classes and len(run.table) == 101
    assert run.used == {"year": "number", "zip": "category", "copy": "number"}
    assert "`copy` predicts very well alone" in run.said


def test_twenty_rows_one_feature_and_a_bool_target(rng):
    x = np.where(np.arange(20) < 12, np.nan, rng.normal(size=20))
    run = run_on({"x": x, "high": np.arange(20) % 2 == 0}, "high", draw=True)
    assert run.test["x"].isna().any() and len(run.predictions) == len(run.test)
    assert run.classes == [False, True] and run.used == {"x": "number"}
    assert set(run.results["verdict"]) == {"chosen on validation rows", "too few rows to tell"}


def test_text_features_that_say_nothing_about_a_coded_target(rng):
    table = {name: rng.choice(["yes", "no"], 200) for name in "ab"} | {"y": rng.choice([-1, 2, 10, np.nan], 200)}
    run = run_on(table, "y")
    assert str(run.classes) == "[-1, 2, 10]" and "Identical rows kept" in run.said
    assert "Chance can explain" in run.said and run.split.groups.is_unique
    assert "do not prove that the chosen model beats the dummy" in run.said


def test_the_confusion_matrix_of_many_classes_hides_no_row(rng):
    labels = np.arange(120) % 12
    run = run_on({"x": labels + rng.normal(size=120), "y": [f"$c_{label}$" for label in labels]}, "y", draw=True)
    matrix = run.figures[-1].axes[0].images[0].get_array()
    assert matrix.shape == (11, 11) and matrix.sum() == len(run.test)


def test_a_lone_date_is_warned_of_as_a_date_and_not_as_a_leak(rng):
    days = pd.date_range("2024-01-01", periods=200).strftime("%Y-%m-%d")
    run = run_on({"day": days, "y": np.arange(200) + rng.normal(size=200)}, "y", until="used")
    assert run.alone["day"] >= 0.995 and run.used == {"day": "date"}
    assert "SPLIT_BY = 'day'" in run.said and "DROP it" not in run.said


def test_the_only_feature_is_never_taken_for_a_leak(rng):
    x = rng.normal(size=200)
    run = run_on({"x": x, "y": 3 * x}, "y", until="used")
    assert run.alone["x"] >= 0.995 and run.used == {"x": "number"} and "`x` predicts very well alone" in run.said


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        ({"y": [*np.arange(19) / 3, *[None] * 21]}, {}, "needs 20 rows with a target, and has 19"),
        ({"y": 5}, {}, "`y` never varies"),
        ({"y": range(40)}, {}, "`y` looks like an id"),
        ({"y": [f"user {i}" for i in range(40)]}, {}, "too many for classes"),
        ({"y": list("abcdefghij") * 4}, {}, "too few rows to test on"),
        ({"y": list("ab") * 20}, {"TASK": "regression"}, "Regression needs numbers"),
        ({"x": range(40), "z": "same"}, {}, "No usable column"),
        ({}, {"TASK": "regresion"}, "TASK must be"),
        (
            {"x": [f"a review, number {i}" for i in range(40)], "row id": range(40)},
            {},
            "only input is text.*chapter 19",
        ),
        ({"y": [*np.arange(39) / 3, "unknown"]}, {}, r"`y` holds numbers.*{'missing': \['unknown'\]}"),
        ({}, {"DROP": ["X"]}, "DROP names `X`, which is not a column. The nearest is `x`"),
        ({"z": 1}, {"DROP": "x, z"}, r"`DROP = \['x', 'z'\]`"),
        ({}, {"DROP": "x", "KEEP": "x"}, "both DROP and KEEP"),
        ({}, {"KINDS": {"x": "text"}}, "A kind is"),
        ({}, {"KINDS": {"category": ["x"]}}, "after its column's name"),
        ({}, {"KINDS": ["x"]}, "`KINDS = {"),
        ({}, {"KINDS": {"x": "date"}}, "most of its values cannot be read"),
        ({}, {"KEEP_COPIES": "maybe"}, "`KEEP_COPIES = False`"),
        ({}, {"FILE_OPTIONS": "decimal=,"}, "`FILE_OPTIONS = {"),
        ({}, {"FILE_OPTIONS": {"delimiter": ";"}}, "has no `delimiter`.*sep"),
        ({"year": [*range(1981, 2020), "unknown"]}, {"SPLIT_BY": "year"}, "`year` holds numbers"),
        ({}, {"SPLIT_BY": "y"}, "names the target"),
        ({}, {"SPLIT_BY": "date"}, "SPLIT_BY names `date`"),
        ({}, {"SPLIT_BY": ["x", "y"]}, "takes one column"),
        ({"g": list("ab") * 20}, {"SPLIT_BY": "g"}, "three different dates or groups"),
        ({"g": [f"p{i}" for i in range(40)]}, {"SPLIT_BY": "g"}, "differs in every row"),
        ({"g": list("abc") * 13 + ["a"], "y": list("ABC") * 13 + ["A"]}, {"SPLIT_BY": "g"}, "too little to learn"),
    ],
)
def test_clear_errors(rng, change, settings, message):
    with pytest.raises(ValueError, match=message):
        run_on({"x": rng.normal(size=40), "y": rng.normal(size=40)} | change, "y", **settings)


def test_slips_in_the_settings_that_are_clear_just_work(rng):
    table = {"zip": rng.integers(5, size=40), "2020": rng.integers(5, size=40), "y": rng.normal(size=40)}
    slips = {"DROP": "zip", "KEEP": None, "KINDS": {2020: "Category "}, "TASK": "Regression", "SPLIT_BY": ""}
    options = {"FILE_OPTIONS": {"header": 1}, "KEEP_COPIES": "False"}
    run = run_on(table, [" y"], until="kinds", **slips, **options)
    assert run.kinds == {"2020": "category"} and not run.settings.keep_copies and run.split.how == "random"


def test_a_class_has_one_spelling_unless_the_target_is_kept(rng):
    table = {"x": rng.normal(size=60), "y": ["Yes", "Yes", "yes", "No", "No", "NO"] * 10}
    run = run_on(table, "y", until="classes")
    assert run.classes == ["No", "Yes"] and "'Yes', 'yes' count as one class" in run.said
    assert len(run_on(table, "y", until="classes", KEEP="y").classes) == 4


def test_words_among_numbers_are_reported_with_a_setting_that_mends_them(rng):
    table = {"age": [*rng.normal(size=58), "unknown", "ten"], "x": rng.normal(size=60), "y": rng.normal(size=60)}
    run = run_on(table, "y", until="kinds", FILE_OPTIONS={"missing": "-999"})
    assert "`age` is left out: its numbers were read as text" in run.said
    advice = ast.literal_eval(re.search(r"FILE_OPTIONS = ({.*})", run.said)[1])
    assert advice == {"missing": ["-999", "ten", "unknown"]}
    assert run_on(table, "y", until="kinds", FILE_OPTIONS=advice).kinds["age"] == "number"


@pytest.mark.parametrize("with_ids", [False, True])
def test_copies_are_kept_but_never_tested_on_nor_taken_for_a_leak(rng, with_ids):
    table = pd.DataFrame(rng.normal(size=(60, 3)), columns=["a", "b", "y"]).iloc[np.arange(480) % 60]
    run = run_on(table.assign(id=range(480)) if with_ids else table, "y", until="used")
    assert len(run.train) + len(run.valid) + len(run.test) == 480 and "go into the same set" in run.said
    assert sum(rows["a"].nunique() for rows in (run.train, run.valid, run.test)) == 60
    assert max(run.alone.values()) < 0.5 and (with_ids or "420 repeat an earlier row. The risk" in run.said)


def test_large_groups_of_copies_leave_each_set_its_share_of_each_class(rng):
    ill = rng.random(600) < 0.34
    table = {name: np.where(ill, rng.integers(1, 11, 600), 1 + (rng.random(600) < 0.12)) for name in "abcdefghijkl"}
    run = run_on(table | {"ill": ill}, "ill", until="train")
    assert "go into the same set" in run.said and len(run.table) == 600
    assert [rows["ill"].mean() for rows in (run.train, run.valid, run.test)] == pytest.approx(
        [ill.mean()] * 3, abs=0.02
    )


def test_three_groups_give_the_largest_to_training_even_if_their_numbers_could_be_years(rng):
    table = {"shop": np.repeat([2001, 2002, 2003], [10, 40, 20]), "x": rng.normal(size=70), "y": rng.normal(size=70)}
    run = run_on(table, "y", until="train", SPLIT_BY="shop")
    assert [len(rows) for rows in (run.train, run.valid, run.test)] == [40, 20, 10]
    assert "set KINDS = {'shop': 'number'}" in run.said


@pytest.fixture
def shop(rng):
    days = pd.date_range("2021-01-01", periods=200)
    return pd.DataFrame({"date": days, "sales": 100 + rng.normal(0.3, 1, 200).cumsum()}).sample(frac=1, random_state=0)


def test_dates_in_a_random_split_and_new_rows_beyond_them_are_warned_of(shop):
    pd.DataFrame({"date": ["2021-03-01", "2022-01-01", "2020-01-01"]}).to_csv("new.csv", index=False)
    run = run_on(shop, "sales", NEW_FILE="new.csv")
    warned = [line for line in run.said.splitlines() if line.startswith("Warning")]
    assert len(warned) == 3 and all("SPLIT_BY = 'date'" in line and "chapter 18" in line for line in warned)
    assert "rows (2) have a `date` outside the training dates" in warned[-1]


def test_a_split_by_time_tests_on_the_latest_rows_and_on_classes_that_came_late(shop):
    shop = shop.assign(sales=np.where(shop.index >= 190, "a new one", np.where(shop.index % 2, "odd", "even")))
    run = run_on(shop.assign(date=shop["date"].dt.strftime("%m/%d/%Y")), "sales", SPLIT_BY="date")
    days = [sorted(shop.index[rows.index]) for rows in (run.train, run.valid, run.test)]
    assert days == [list(range(120)), list(range(120, 160)), list(range(160, 200))]
    assert "`a new one` is in no training row" in run.said and "10 stretches" in run.said
    assert "random split mixes" not in run.said and "rows (40) have a `date` outside" in run.said
    assert run.on_test["linear"].shape == (40, 3) and not run.on_test["linear"][:, 0].any()


@pytest.mark.parametrize(
    ("times", "kinds"),
    [
        (np.arange(60) // 20 + 2020, {}),
        (np.arange(60) // 5 * 100 + 20240115, {}),
        (np.arange(60), {}),
        (np.arange(60) // 4, {"year": "number"}),
        (np.arange(60) // 5 + 202401, {"year": "date"}),
    ],
)
def test_numbers_that_tell_the_time(rng, times, kinds):
    table = {"year": times[::-1], "x": rng.normal(size=60), "y": rng.normal(size=60)}
    run = run_on(table, "y", until="kinds", SPLIT_BY="year", KINDS=kinds)
    assert run.train["year"].max() < run.valid["year"].min() <= run.valid["year"].max() < run.test["year"].min()


def test_a_split_by_group_keeps_patients_whole_and_counts_each_once(rng):
    patient = np.repeat(np.arange(40), rng.integers(2, 9, 40))
    table = pd.DataFrame({"patient_id": patient, "height": rng.normal(size=40)[patient], "ill": patient < 15})
    assert "set SPLIT_BY = 'patient_id'" in run_on(table, "ill", until="kinds").said
    table.loc[0, "patient_id"] = np.nan
    run = run_on(table, "ill", SPLIT_BY="patient_id")
    sets = (run.train, run.valid, run.test)
    assert sum(rows["patient_id"].nunique() for rows in sets) == 40 and all(rows["ill"].nunique() == 2 for rows in sets)
    assert run.used == {"height": "number"} and run.alone["height"] < 0.5 and "missing or unreadable: 1" in run.said
    assert f"The test rows have {run.test['patient_id'].nunique()}." in run.said


def test_the_save_cell_refuses_a_model_that_other_settings_trained(rng):
    table, kernel, save = {name: rng.normal(size=30) for name in "xyz"}, {}, cell_with("require_trained(")
    run = run_on(table, "y", names=kernel)
    saved = {path: path.read_bytes() for path in run.folder.iterdir()}
    assert set(ch16_settings.RESULTS) <= set(kernel)
    exec(save, kernel | {"NEW_FILE": "later.csv", "DROP": ()})
    with pytest.raises(ValueError, match="changed TARGET, DROP since"):
        exec(save, kernel | {"TARGET": "z", "DROP": ["x"]})

    with pytest.raises(ValueError, match="No usable column"):
        run_on(table, "z", names=kernel, DROP=["x", "y"])
    for cell in lesson_cells()[12:]:  # the learner goes on, past each error
        with contextlib.suppress(NameError, ValueError):
            exec(cell.source, kernel)
    for settings in ({}, {"TARGET": "y", "DROP": []}):
        with pytest.raises(ValueError, match="no model has been trained"):
            exec(save, kernel | settings)
    assert saved == {path: path.read_bytes() for path in run.folder.iterdir()}


@pytest.mark.filterwarnings("error")
def test_dates_in_any_usual_format():
    same_day = ["2021-03-04", "2021/3/4", "2021年3月4日", "4.3.2021", "04/03/21", "4 Mar 2021", "March 4, 2021"]
    assert set(as_dates(pd.Series(same_day))) == {pd.Timestamp("2021-03-04")}
    times = ["2021-03-04T17:05:00+02:00", "4/3/2021 5:05 PM", "2021年3月4日 下午5:05", "2021-03-04 12:10 am"]
    assert as_dates(pd.Series(times)).dt.hour.tolist() == [17, 17, 17, 0]
    for others in (["May", "1-2", "N1A1", "9999-12-31", "10.5", "12:30", None], [1.5, np.nan], [np.nan], [True]):
        assert as_dates(pd.Series(others)).isna().all()


def test_a_columns_own_dates_settle_day_or_month_first():
    unclear, american, british = (pd.Series(["03/04/2021", other]) for other in (None, "12/31/2021", "31/12/2021"))
    assert [is_month_first(column) for column in (unclear, american, british)] == [False, True, False]
    assert [as_dates(column, month_first=True)[0].month for column in (unclear, american, british)] == [3, 3, 4]
    assert [as_dates(column)[0].month for column in (unclear, american, british)] == [4, 3, 4]
