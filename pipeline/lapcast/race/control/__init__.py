"""Race control: flags, messages, penalties and suspensions."""
