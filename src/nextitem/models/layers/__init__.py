"""The layers and bases that models of more than one family use."""
