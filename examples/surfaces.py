"""From surface files and a table of participants, with gaps, to a cluster table and a figure.

    python examples/surfaces.py OUTPUT_FOLDER

It needs the extra `brain`, and first writes a simulated study to the folder.
"""

import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from nilearn.datasets import load_fsaverage

from pqtr import permutation_test

SIDES = {"left": "lh", "right": "rh"}
mesh = load_fsaverage("fsaverage5")["inflated"]  # It comes with nilearn.


def write_study(folder: Path, count: int = 120) -> None:
    """A patch of the left hemisphere is thinner in those who score less."""
    rng, points = np.random.default_rng(0), mesh.parts["left"].coordinates
    patch = np.linalg.norm(points - points[points[:, 0].argmin()], axis=1) < 22
    ability, age = rng.standard_normal(count), rng.uniform(20, 70, count)
    table = pd.DataFrame({"participant_id": [f"sub-{subject:03}" for subject in range(count)]})
    table["age"], table["score"] = age.round(), (100 + 15 * ability - 0.2 * age).round()
    table.loc[[4, 31], "score"] = table.loc[17, "age"] = np.nan
    table.to_csv(folder / "participants.tsv", sep="\t", index=False, na_rep="n/a")
    for subject, name in enumerate(table.participant_id):
        for side, short in SIDES.items():
            effect = 0.1 * ability[subject] * patch * (side == "left") - 0.005 * age[subject]
            thickness = rng.normal(2.7 + effect, 0.25).astype(np.float32)
            nib.freesurfer.write_morph_data(folder / f"{name}_{short}.thickness", thickness)


if len(sys.argv) != 2:
    sys.exit(__doc__)
folder = Path(sys.argv[1])
if folder.exists() and any(folder.iterdir()):
    sys.exit(f"{folder} is not empty")
folder.mkdir(parents=True, exist_ok=True)
write_study(folder)

table = pd.read_csv(folder / "participants.tsv", sep="\t")
files = {
    side: [folder / f"{name}_{short}.thickness" for name in table["participant_id"]]
    for side, short in SIDES.items()
}
test = permutation_test(
    files, table["score"], 0.5, table[["age"]], mesh=mesh, clusters=True, missing="allow"
)
test.clusters().to_csv(folder / "clusters.tsv", sep="\t", index=False)
test.to_image([folder / "lh.log_p", folder / "rh.log_p"])
test.plot().figure.savefig(folder / "clusters.png")

print(test.summary())
