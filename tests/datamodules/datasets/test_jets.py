import hashlib
import math
import shutil
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
import tables
from miniatures.jets import momenta, particles, write_top

from qkzoo.checkpoint import Provenance
from qkzoo.datamodules import QuarkGluon, TopTagging
from qkzoo.datamodules.datasets import kinematics, top_tagging

MODEL = Provenance({}, [22], ["QCD", "top"], kinematics.feature_names(10))


def features(jets, constituents=10):
    records = kinematics.describe_jets(jets, np.zeros(len(jets)), constituents)
    return kinematics.features(records)


def reference(jet):
    """One jet's features, a constituent at a time."""
    live = [part for part in jet.tolist() if part[0] > 0]
    e, x, y, z = map(sum, zip(*live, strict=True))
    pairs = []
    for _, px, py, pz in live:
        eta = math.asinh(pz / math.hypot(px, py)) - math.asinh(z / math.hypot(x, y))
        phi = math.remainder(math.atan2(py, px) - math.atan2(y, x), 2 * math.pi)
        pairs.append((math.hypot(eta, phi), math.hypot(px, py) / math.hypot(x, y)))
    pairs = sorted((pair for pair in pairs if pair[0] < 0.8), key=lambda pair: -pair[1])
    leading = [*pairs, *[(0, 0)] * 10][:10]
    return [math.log1p(math.sqrt(e * e - x * x - y * y - z * z)), len(live), *np.ravel(leading)]


def test_features_match_a_loop_over_constituents():
    jets = particles(np.arange(40) % 2)
    jets[::3, 0, 1] += 2  # a constituent outside the radius
    jets = momenta(jets)
    np.testing.assert_allclose(features(jets), [reference(jet) for jet in jets], atol=1e-5)


def test_a_jet_across_phi_of_pi_has_the_features_of_one_at_zero():
    jet = np.array([[[300, 0.1, 0.2], [200, -0.1, -0.25]]])
    across = features(kinematics.massless_momenta(jet + np.array([0, 0, np.pi])))
    np.testing.assert_allclose(across, features(momenta(jet)), atol=1e-6)
    assert 0.1 < across[0, 2] < across[0, 4] < 0.4


@pytest.mark.filterwarnings("error")
def test_empty_lone_and_beamline_jets_have_finite_features():
    jets = np.zeros((3, 2, 4))
    jets[1, 0], jets[2, 0] = (5, 3, 4, 0), (5, 0, 0, 5)
    expected = [[0, 0, 0, 0], [0, 1, 0, 1], [0, 1, 0, 0]]
    np.testing.assert_allclose(features(jets, 1), expected, atol=1e-6)
    assert not features(jets[:1], 3).any()


def test_the_radial_profile_holds_the_pt_of_every_constituent_inside_the_radius():
    jets = momenta(particles(np.ones(5, int)))
    records = kinematics.describe_jets(jets, np.ones(5), 30)
    np.testing.assert_allclose(records["profile"].sum(1), records["leading"][..., 1].sum(1), 1e-5)
    assert not records["profile"][:, :2].any()  # The miniature's jets are rings.


def test_the_window_balancing_and_constituents_are_options():
    everything = TopTagging(mass_window=None, balance=False, constituents=3).samples
    assert everything.inputs.shape == (280, 8)
    assert everything.feature_names[-2:] == ["dR_3", "pT_3"]
    chosen = TopTagging(mass_window=(165, 190)).samples
    assert 165 < np.expm1(chosen.inputs[:, 0]).min() < np.expm1(chosen.inputs[:, 0]).max() < 190
    assert [chosen.labels[rows].mean() for rows in chosen.splits.values()] == [0.5] * 3


@pytest.mark.parametrize("kind", [TopTagging, QuarkGluon])
def test_replicas_are_balanced_share_no_jet_and_use_all(kind):
    replicas = [kind(replicas=True, folds=3, fold=fold) for fold in range(3)]
    parts = [rows for data in replicas for rows in vars(data.split).values()]
    labels = replicas[0].samples.labels
    assert not any(np.intersect1d(a, b).size for a, b in combinations(parts, 2))
    assert sum(map(len, parts)) == len(labels)
    assert {labels[rows].mean() for rows in parts} == {0.5}


def test_chunks_and_both_hdf_layouts_give_the_same_features(monkeypatch):
    monkeypatch.setattr(top_tagging, "CHUNK", 7)
    jets = momenta(particles(np.arange(20) % 2))
    for layout in ("table", "fixed"):
        path = write_top(Path(f"{layout}.h5"), jets, layout=layout)
        inputs, files = TopTagging(mass_window=None).read_inputs(path, MODEL)
        np.testing.assert_allclose(inputs, features(jets), atol=1e-3)
        assert files is None


def test_predicting_outside_the_window_keeps_every_jet_and_warns():
    path = write_top(Path("new.h5"), momenta(particles(np.ones(4, int))) / 2)
    with pytest.warns(UserWarning, match="4 jets lie outside"):
        assert len(TopTagging().read_inputs(path, MODEL)[0]) == 4


def test_energyflow_jets_and_ready_features_are_both_read(data_root):
    data = QuarkGluon()
    jets, _ = data.read_inputs(data_root / "quark_gluon" / "QG_jets.npz", MODEL)
    np.testing.assert_allclose(jets, features(momenta(particles(np.arange(200) % 2))), atol=1e-5)
    np.savez("ready.npz", X=jets)
    np.testing.assert_array_equal(data.read_inputs(Path("ready.npz"), MODEL)[0], jets)


def test_missing_files_are_downloaded_checked_and_then_cached(server, data_root, monkeypatch):
    shutil.copytree(data_root / "top_tagging", "served", dirs_exist_ok=True)
    monkeypatch.setattr(top_tagging, "URL", server)
    with pytest.raises(OSError, match="wrong checksum"):
        TopTagging(root="data").load()
    for file in Path("served").iterdir():
        monkeypatch.setitem(top_tagging.MD5, file.stem, hashlib.md5(file.read_bytes()).hexdigest())
    first = TopTagging(root="data").samples
    monkeypatch.delattr(kinematics, "describe_jets")
    np.testing.assert_array_equal(TopTagging(root="data").samples.inputs, first.inputs)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"mass_window": (205, 145)}, "mass_window must be"),
        ({"mass_window": (900, 1000)}, "no QCD jet"),
        ({"constituents": 201}, "0 to 200"),
        ({"replicas": True, "repeats": 2}, "would share jets"),
    ],
)
def test_impossible_options_are_refused(options, expected):
    with pytest.raises(ValueError, match=expected):
        TopTagging(**options).load()


def test_faulty_files_are_refused_by_cause(data_root):
    shutil.copytree(data_root / "top_tagging", "own")
    train, jets = Path("own/train.h5"), momenta(particles(np.arange(4) % 2))
    for expected, write in {
        "is damaged": lambda: train.write_bytes(b"half a download"),
        "without a label": lambda: write_top(train, jets),
        "jet 0 has a NaN": lambda: write_top(train, jets * np.nan, np.arange(4) % 2),
    }.items():
        train.unlink()
        write()
        with pytest.raises(ValueError, match=expected):
            TopTagging(root="data", path="own").load()
    np.savez("flat.npz", X=np.zeros((4, 3)), y=np.zeros(4))
    with pytest.raises(ValueError, match="not in the format of QuarkGluon"):
        QuarkGluon(path="flat.npz").load()


@pytest.mark.filterwarnings("ignore:.*pickle")
def test_a_file_s_pickled_attributes_are_never_run():
    class Touch:
        def __reduce__(self):
            return Path.touch, (Path("touched"),)

    path = write_top(Path("new.h5"), momenta(particles(np.ones(4, int))))
    with tables.open_file(path, "a") as file:
        file.root.table._v_attrs.info = Touch()
    assert len(TopTagging(mass_window=None).read_inputs(path, MODEL)[0]) == 4
    assert not Path("touched").exists()
