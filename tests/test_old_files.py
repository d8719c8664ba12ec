"""What a release saved must open whole. tests/saved_files.py wrote these files and answers."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from saved_files import answers, folded_in

import fastgmc
from fastgmc import InputError

FILES = sorted(Path(__file__).parent.glob("files/version_*/*.npz"))
NUMBERS = ("scores", "dense", "interval", "unknown", "filled")


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_an_old_file_gives_its_pinned_answers_and_again_when_saved_anew(path, tmp_path):
    pinned, loaded = json.loads(path.with_suffix(".json").read_text()), fastgmc.load(path)
    loaded.save(tmp_path / "anew", include_data="filled" in pinned)
    folded = pinned.pop("folded")
    for fit in (loaded, fastgmc.load(tmp_path / "anew")):
        found = answers(fit)
        assert found.keys() == pinned.keys()
        for name, expected in pinned.items():
            if name in NUMBERS:
                np.testing.assert_allclose(found[name], expected, rtol=1e-9, err_msg=name)
            else:
                assert found[name] == expected
        # Fold-in is worked out anew from what the file holds, so it may have been improved.
        np.testing.assert_allclose(folded_in(fit), folded, atol=0.2 * np.ptp(pinned["dense"]))


def damaged_copies(arrays):
    """Each array cut short, and each array of positions or codes out of range."""
    for name, array in arrays.items():
        if array.size > 1 and name != "header":
            yield name, array[:-1]
            if array.dtype == np.int32:
                yield name, array + 1000


@pytest.mark.parametrize(
    "version",
    [
        "version_1/first",
        "version_2/blend",
        "version_2/table",
        "version_2/features",
        "version_2/series",
    ],
)
def test_damage_is_an_input_error_or_harmless(version, tmp_path):
    source, path = Path(__file__).parent / "files" / f"{version}.npz", tmp_path / "model.npz"
    whole = source.read_bytes()
    for damaged in (b"", whole[:2000], pickle.dumps({}), whole.replace(b"noise", b"noose")):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match="damaged"):
            fastgmc.load(path)
    with np.load(source) as archive:
        arrays = dict(archive)
    refused = 0
    for name, array in damaged_copies(arrays):
        np.savez(path, **arrays | {name: array})
        try:
            fit = fastgmc.load(path)
        except InputError:
            refused += 1
        else:  # such as a shorter history
            assert np.isfinite(folded_in(fit)).all(), name
            assert np.isfinite(answers(fit)["interval"]).all(), name
    assert refused > 15


def test_a_newer_file_says_so(tmp_path):
    header = np.frombuffer(b'{"format": "fastgmc", "version": 3}', np.uint8)
    np.savez(tmp_path / "model.npz", header=header)
    with pytest.raises(InputError, match=r"version 3.*Upgrade"):
        fastgmc.load(tmp_path / "model.npz")
