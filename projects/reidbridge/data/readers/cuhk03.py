"""CUHK03 under the new protocol (767 / 700 identities), from its folders or its .mat release."""

from pathlib import Path

from PIL import Image

from reidbridge.data.crops import Crop, Split
from reidbridge.data.readers.benchmarks import MarketLayout, register
from reidbridge.files import cache_folder, filled_once

_SHOTS_PER_CAMERA = 5


@register
class CUHK03(MarketLayout):
    """The detector's boxes."""

    boxes = "detected"
    folders = ("cuhk03-np", "cuhk03")
    contents = (
        "{detected,labeled}/{bounding_box_train,query,bounding_box_test}/, or cuhk03/ with "
        "cuhk03_release/cuhk-03.mat and cuhk03_new_protocol_config_{detected,labeled}.mat"
    )

    @classmethod
    def read_split(cls, folder: Path, split: Split) -> list[Crop]:
        if folder.name == "cuhk03-np":
            return super().read_split(folder / cls.boxes, split)
        import scipy.io  # here, like h5py, since only this release needs them

        images = _unpacked(folder / "cuhk03_release" / "cuhk-03.mat", cls.boxes)
        with (folder / f"cuhk03_new_protocol_config_{cls.boxes}.mat").open("rb") as file:
            protocol = scipy.io.loadmat(file, squeeze_me=True)
        crops = []
        for row in protocol[f"{split}_idx"].ravel() - 1:
            name = str(protocol["filelist"][row])
            crops.append(Crop(str(images / name), str(protocol["labels"][row]), name.split("_")[2]))
        return crops


@register
class CUHK03Labeled(CUHK03):
    """The boxes that the makers drew."""

    boxes = "labeled"


def _unpacked(release: Path, boxes: str) -> Path:
    """The release's images as files in the cache, under the names that the protocol uses."""

    def unpack(folder: Path) -> None:
        import h5py

        with h5py.File(release) as mat:
            for pair, people in enumerate(mat[boxes][0], start=1):
                for person, shots in enumerate(mat[people][:].T, start=1):
                    for shot, reference in enumerate(shots, start=1):
                        pixels = mat[reference][:].T
                        if pixels.ndim == 3:  # a shot that was not taken is an empty array
                            camera = 1 if shot <= _SHOTS_PER_CAMERA else 2
                            name = f"{pair}_{person:03}_{camera}_{shot:02}.png"
                            Image.fromarray(pixels).save(folder / name)

    file = release.stat()
    return filled_once(cache_folder() / f"cuhk03-{boxes}-{file.st_size}-{file.st_mtime_ns}", unpack)
