"""Which cells a spreadsheet would run: those that start as a `FORMULA` and are not a `SIGNED_NUMBER`.

Saved data is read back by this rule, so a change to it is a change of format. A cell that only looks
escaped matches too, so that escaping can be undone.
"""

FORMULA = r"'*[=+\-@\t\r]"
SIGNED_NUMBER = r"'*[+-][0-9]+(\.[0-9]+)?"
