import re

import pytest
from manual import page

from segaudit.datasets.catalogue import SOURCES
from segaudit.errors import SegauditError
from segaudit.measurements import EVALUATIONS
from segaudit.models.base import MASK_CHOICES, PRECISIONS
from segaudit.models.entries import CATALOGUE
from segaudit.study import gates
from segaudit.study.reading import STUDIES, located, read_settings

CLEAN = """\
models:
  - sam-vit-b
  - {source: weights/tuned.pth, name: réglé}
data:
  - source: my scans
    components: true
    window: [-160, 240]
limit: 10
attack:
  budgets: [0.5]
"""
ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


@pytest.fixture
def read(tmp_path):
    (tmp_path / "my scans").mkdir()
    (tmp_path / "weights").mkdir()
    (tmp_path / "weights" / "tuned.pth").touch()

    def read(text, **changes):
        (tmp_path / "study.yml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_settings(tmp_path / "study.yml", changes)

    return read


def test_a_clean_file(read, tmp_path):
    study = read(CLEAN)
    assert [one.source for one in study.models] == ["sam-vit-b", str(tmp_path / "weights" / "tuned.pth")]
    assert study.data[0].source == str(tmp_path / "my scans")
    assert study.data[0].options == {"components": True, "window": (-160, 240)}
    assert (study.limit, study.attack.budgets, study.attack.evaluations) == (10, [0.5], EVALUATIONS)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        f"# mine\n---\n{CLEAN}\n\n...\n",
        CLEAN.replace("10", "'10'"),
        CLEAN.replace("10", "010"),
        CLEAN.replace("10", "10  # for now"),
        CLEAN.replace("true", "Yes"),
        CLEAN.replace("[0.5]", ".5"),
        CLEAN.replace("[0.5]", "[5e-1, 0.50]"),
        CLEAN.replace("weights/", "weights\\"),
        CLEAN.replace("my scans", "./my scans/"),
        CLEAN.replace("  - source", "    source"),
        CLEAN.replace("components: true", "<<: {components: true}"),
        CLEAN + "gates:\ndevice: null\nseed: ~\nheatmap:\n  step:\n",
    ],
)
def test_other_spellings_give_the_same(read, text):
    assert read(text) == read(CLEAN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("limit", "limt"), "Unknown key 'limt'. Did you mean 'limit'?"),
        (CLEAN.replace("models", "Model"), "Did you mean 'models'?"),
        (CLEAN.replace("budgets", "budget"), "attack: Unknown key 'budget'. Did you mean 'budgets'?"),
        (CLEAN.replace("components", "component"), "data > 1: Unknown key 'component'"),
        (CLEAN.replace("source: my", "path: my"), "Unknown key 'path'"),
        (CLEAN + "limit: 20\n", "line 11: 'limit' is given twice"),
        (CLEAN.replace("  budgets", "\tbudgets"), "Indent with spaces"),
        (CLEAN.replace("my scans", '"C:\\data\\scans"'), "single quotes"),
        (CLEAN.replace("10", "1.000"), "limit: '1.000' is not a whole number"),
        (CLEAN.replace("10", "1,000"), "limit: '1,000' is not a whole number"),
        (CLEAN.replace("10", "0"), "limit: Input should be greater than or equal to 1"),
        (CLEAN.replace("0.5", "0,5"), "attack > budgets > 1: Input should be greater than 0"),
        (CLEAN.replace("0.5", "50%"), "attack > budgets > 1"),
        (CLEAN.replace("0.5", ".nan"), "attack > budgets > 1"),
        (CLEAN + "heatmap: {window: null}\n", "heatmap > window"),
        (CLEAN + "objects: {stress: -5}\n", "objects > stress"),
        (CLEAN + "objects: 20\n", "objects: Needs `key: value` lines"),
        (CLEAN + "tables: [atack]\n", "Did you mean 'attack'?"),
        (CLEAN + "stress: {corruptions: [blurr]}\n", "Did you mean 'blur'?"),
        (CLEAN + "private: maybe\n", "private: Input should be a valid boolean"),
        (CLEAN + "gates: [{metric: iou}]\n", "A gate needs one of"),
        (CLEAN.encode("cp1252"), "not text in UTF-8"),
        ("data: sample\n", "models: Must be given"),
        ("models:sam-vit-b\n", "must hold `key: value` lines"),
        (CLEAN + "title: " + "[" * 3000, "nested too deeply"),
        (CLEAN + "gates: &g [*g]", "stands for over"),
        (ALIASES, "stands for over"),
        (CLEAN + "  evaluations: 1000000000\n", "evaluations: Input should be less than or equal to 100000"),
        (CLEAN + "users: {simulated: 1000000000}\n", "less than or equal to 100000"),
        ("", "must hold `key: value` lines"),
    ],
)
def test_a_mistake_is_one_line_that_names_it(read, text, message):
    with pytest.raises(SegauditError, match=re.escape(message)) as raised:
        read(text)
    assert "study.yml" in str(raised.value) and "\n" not in str(raised.value)


def test_ids_and_names_stay_as_typed(read):
    study = read(CLEAN.replace("réglé", "no") + "objects: {heatmap: [007, 1.10]}\n")
    assert (study.models[1].name, study.objects["heatmap"]) == ("no", ["007", "1.10"])


def test_changes_overrule_the_file_and_take_papermills_text(read):
    text = CLEAN.replace("name: réglé", "mask_choice: single")
    study = read(
        text,
        limit="3",
        device="None",
        mask_choice="best_score",
        border="background",
        attack={"evaluations": 9},
    )
    assert (study.limit, study.device, study.data[0].border) == (3, None, "background")
    assert (study.mask_choice, study.models[1].mask_choice) == ("best_score", None)
    assert (study.attack.evaluations, study.attack.budgets) == (9, [0.5])
    assert [one.source for one in read(CLEAN, models="stt-b").models] == ["stt-b"]


def test_every_choice_that_models_have_can_be_written(read):
    for key, values in {"precision": PRECISIONS, "mask_choice": MASK_CHOICES}.items():
        assert [getattr(read(f"{CLEAN}{key}: {value}"), key) for value in values] == list(values)


def test_a_variable_is_kept_until_the_data_is_opened(read, monkeypatch):
    source = read(CLEAN.replace("my scans", "$SCANS/ct")).data[0].source
    with pytest.raises(SegauditError, match="Set the environment variable"):
        located(source)
    monkeypatch.setenv("SCANS", "/mnt")
    assert (source, located(source)) == ("$SCANS/ct", "/mnt/ct")


@pytest.mark.parametrize("name", ["sample", "stt-b", "breps"])
def test_included_studies_name_only_what_the_catalogues_have(name):
    study = read_settings(name, {})
    assert study == read_settings(STUDIES / f"{name}.yml", {})
    assert {one.source for one in study.models} <= set(CATALOGUE)
    assert {one.source for one in study.data} <= set(SOURCES)


def test_without_a_file_the_sample_is_small_and_other_data_gets_the_defaults():
    assert read_settings(None, {"models": "stt-b"}).objects == read_settings("sample", {}).objects
    assert read_settings(None, {"data": "grabcut"}).objects == {}


def test_the_manuals_examples_are_one_valid_study(read):
    blocks = re.findall(r"```yaml\n(.*?)```", page("studies"), re.DOTALL)
    study = read("".join(blocks))
    gates.check(study, ["sam-vit-b", "tuned"], ["oxford-iiit-pet", "scans"])
    assert len(study.gates) == 3
