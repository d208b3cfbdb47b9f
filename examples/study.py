"""From a folder of scans and a table of participants to a coefficient image and a figure.

    python examples/study.py OUTPUT_FOLDER

It needs the extras `nifti` and `plot`, and first writes a simulated study to the folder.
"""

import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd

from pqtr import pqtr_refined


def write_study(folder: Path, count: int = 200) -> None:
    """One region raises the score. Outside the brain the scans hold NaN."""
    rng, shape = np.random.default_rng(0), (20, 24, 18)
    affine = nib.affines.from_matvec(8 * np.eye(3), [-76, -108, -60])
    brain = sum(np.square(np.meshgrid(*(np.linspace(-1, 1, n) for n in shape), indexing="ij"))) < 1
    scans = np.where(brain, rng.standard_normal((count, *shape), np.float32), np.nan)
    table = pd.DataFrame({"age": rng.uniform(20, 70, count), "site": rng.choice(["a", "b"], count)})
    table["score"] = scans[:, 4:9, 9:15, 7:12].sum((1, 2, 3)) + table.age + rng.standard_t(3, count)
    table["scan"] = [f"sub-{subject:03}.nii.gz" for subject in range(count)]
    table.to_csv(folder / "participants.tsv", sep="\t", index=False)
    for name, values in [*zip(table.scan, scans, strict=True), ("mask.nii.gz", np.uint8(brain))]:
        nib.Nifti1Image(values, affine).to_filename(folder / name)


if len(sys.argv) != 2:
    sys.exit(__doc__)
folder = Path(sys.argv[1])
if folder.exists() and any(folder.iterdir()):
    sys.exit(f"{folder} is not empty")
folder.mkdir(parents=True, exist_ok=True)
write_study(folder)

table = pd.read_csv(folder / "participants.tsv", sep="\t")
scans = [folder / name for name in table["scan"]]
fit = pqtr_refined(scans, table["score"], 0.5, table[["age", "site"]], mask=folder / "mask.nii.gz")
fit.to_nifti(folder / "coef.nii.gz")
fit.plot().figure.savefig(folder / "coef.png")

print(fit.summary())
