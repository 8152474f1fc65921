"""Broken, oversized and overreaching files get a clear error."""

import io
import pickle
import zipfile

import h5py
import numpy as np
import pytest

import dualiq
import writers
from dualiq import DualiqError
from writers import flat, make_episodes

EPISODES = make_episodes([(40, True), (60, False)])
BINARY = [
    *(writers.d4rl, writers.npz, writers.minari, writers.minari_arrow, writers.robomimic),
    *(writers.d3rlpy_2, writers.imitation_folder, writers.lerobot_3, writers.parquet),
]


@pytest.mark.parametrize("write", BINARY, ids=lambda write: write.__name__)
@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.95])
def test_a_truncated_file_is_refused(write, share, tmp_path):
    source = write(EPISODES, tmp_path)
    largest = max(
        filter(lambda p: p.is_file(), tmp_path.rglob("*")), key=lambda p: p.stat().st_size
    )
    largest.write_bytes(largest.read_bytes()[: int(share * largest.stat().st_size)])
    with pytest.raises(DualiqError, match=source.name):
        dualiq.load(source)


@pytest.mark.parametrize(
    "content", [b"\x89PNG\r\n\x1a\n" + bytes(99), b"Dear diary\n", b"{}", bytes(99)]
)
def test_a_wrong_file_is_refused(content, tmp_path):
    (tmp_path / "data.hdf5").write_bytes(content)
    with pytest.raises(DualiqError, match=r"data\.hdf5"):
        dualiq.load(tmp_path / "data.hdf5")


def test_hdf5_that_declares_too_much_is_refused_with_its_size(tmp_path):
    with h5py.File(tmp_path / "flat.hdf5", "w") as file:
        file.create_dataset("observations", (10**12, 10), "f", chunks=(10, 10))
    with pytest.raises(DualiqError, match=r"40,000\.0 GB"):
        dualiq.load(tmp_path / "flat.hdf5")
    with h5py.File(tmp_path / "many.hdf5", "w") as file:
        for n in range(2_000):  # each would fit
            file.create_dataset(f"data/demo_{n}/obs/x", (10**8, 3), "f", chunks=(10, 3))
    with pytest.raises(DualiqError, match=r"2,400\.0 GB"):
        dualiq.load(tmp_path / "many.hdf5")


def test_npz_that_declares_too_much_is_refused_with_its_size(tmp_path):
    header = io.BytesIO()
    fields = {"descr": "<f4", "fortran_order": False, "shape": (10**12, 10)}
    np.lib.format.write_array_header_1_0(header, fields)
    with zipfile.ZipFile(tmp_path / "big.npz", "w") as archive:
        archive.writestr("observations.npy", header.getvalue())
    with pytest.raises(DualiqError, match=r"40,000\.0 GB"):
        dualiq.load(tmp_path / "big.npz")


@pytest.mark.parametrize("kind", ["external link", "soft link", "external storage", "virtual"])
def test_no_link_out_of_the_file_is_followed(kind, tmp_path):
    other = str(writers.write_hdf5(tmp_path / "other.hdf5", flat(EPISODES)))
    with h5py.File(tmp_path / "data.hdf5", "w") as file:
        file["outside"] = h5py.ExternalLink(other, "/")
        if kind == "external link":
            file["observations"] = h5py.ExternalLink(other, "observations")
        elif kind == "soft link":
            file["observations"] = h5py.SoftLink("/outside/observations")
        elif kind == "external storage":
            file.create_dataset("observations", (10, 3), "u1", external=[(other, 0, 30)])
        else:
            layout = h5py.VirtualLayout((100, 3), "f")
            layout[:] = h5py.VirtualSource(other, "observations", (100, 3))
            file.create_virtual_dataset("observations", layout)
    with pytest.raises(DualiqError, match=r"is a link|another file"):
        dualiq.load(tmp_path / "data.hdf5")


def test_a_group_that_holds_itself_is_refused(tmp_path):
    with h5py.File(tmp_path / "data.hdf5", "w") as file:
        group = file.create_group("observations")
        group["again"] = group
    with pytest.raises(DualiqError, match="nested"):
        dualiq.load(tmp_path / "data.hdf5")


class Tripwire:
    def __reduce__(self):
        return pytest.fail, ("a pickle was loaded",)


def test_nothing_is_unpickled(tmp_path):
    assert len(dualiq.load(writers.imitation_npz(EPISODES, tmp_path, infos=Tripwire()))) == 100
    np.savez(tmp_path / "objects.npz", observations=np.array([Tripwire()]))
    (tmp_path / "data.pkl").write_bytes(pickle.dumps(Tripwire()))
    for name in ("objects.npz", "data.pkl"):
        with pytest.raises(DualiqError, match="never read"):
            dualiq.load(tmp_path / name)
