"""The free grammar: sums of products, with brackets and exponentials one level deep."""
