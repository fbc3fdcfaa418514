"""The 14 days of Mitchell's "Machine Learning" (1997), and a forecast for a fifteenth."""

import numpy as np

from fastbayes import MixedNB

COLUMNS = ("outlook", "temperature", "humidity", "wind")
DAYS = [
    ("sunny", "hot", "high", "weak", "no"),
    ("sunny", "hot", "high", "strong", "no"),
    ("overcast", "hot", "high", "weak", "yes"),
    ("rain", "mild", "high", "weak", "yes"),
    ("rain", "cool", "normal", "weak", "yes"),
    ("rain", "cool", "normal", "strong", "no"),
    ("overcast", "cool", "normal", "strong", "yes"),
    ("sunny", "mild", "high", "weak", "no"),
    ("sunny", "cool", "normal", "weak", "yes"),
    ("rain", "mild", "normal", "weak", "yes"),
    ("sunny", "mild", "normal", "strong", "yes"),
    ("overcast", "mild", "high", "strong", "yes"),
    ("overcast", "hot", "normal", "weak", "yes"),
    ("rain", "mild", "high", "strong", "no"),
]

weather = [dict(zip(COLUMNS, day[:-1], strict=True)) for day in DAYS]
model = MixedNB(alpha=0).fit(weather, [day[-1] for day in DAYS])
print(model.summary(), end="\n\n")

today = {"outlook": "sunny", "temperature": "cool", "humidity": "high", "wind": "strong"}
for label, joint in zip(
    model.classes_, np.exp(model.predict_joint_log_proba(today)[0]), strict=True
):
    print(f"P({label}) P(today | {label}) = {joint:.4f}")
print(f"\n{model.explain(today)}")
