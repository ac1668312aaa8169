"""Both championships during a race: standings, title probabilities and clinch conditions."""
