"""The cheapest or lowest-CO2 mix that meets requirements, among mixes like those tested."""
