"""Racing over examples: ``decision`` says who sees more, and ``core`` runs the rounds."""
