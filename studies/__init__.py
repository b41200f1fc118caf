"""One folder for each results page in docs/: its script, template, runs and figures.

`python -m studies.NAME [FOLDER]` writes the page. It first merges in the runs that `gbd reproduce` left in
FOLDER, if one is given. The grids are the presets in `gbd.experiments.presets`.
"""
