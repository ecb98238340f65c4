# what: healthy. It fits 24 forests in a search, and keeps only their scores.
# expect: growth * 0..0
# no-finding: *
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GridSearchCV

rows, labels = make_classification(3000, 20, random_state=0)
grid = {"max_depth": [4, 8, 12, None], "max_features": [2, 4]}
GridSearchCV(RandomForestClassifier(20), grid, cv=3).fit(rows, labels)
