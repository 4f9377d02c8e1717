"""The audits of a night: `validate` judges what was ingested, and `check` what was forecast.

The words that its modules share:

- draft: a step's uncommitted changes to the lake, which its audit commits or rejects.
- expectation: one data-quality rule. It is built in, or is the site's, from the home's `expectations` folder.
- gate: the settings in the section [gate], which say what a broken expectation leads to.
- held back: of a cell, that its new cycles or its forecast are withheld while the rest of the draft is committed.
- accepted: of a broken expectation, that the draft was committed anyway, because `gate.enforce` was off.
"""
