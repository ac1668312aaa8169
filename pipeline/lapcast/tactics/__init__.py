"""Tactical views of a race: battles, net order, rejoin positions and lap time trends."""
