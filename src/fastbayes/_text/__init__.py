"""From raw texts to term counts, and naive Bayes over them."""
