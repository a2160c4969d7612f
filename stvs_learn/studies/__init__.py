"""The paper's case studies. They save results, which stvs_learn.report draws."""

CASES = {"base": "I", "noise": "II", "missing": "III", "window": "IV", "transfer": "V"}  # the paper's numbers
