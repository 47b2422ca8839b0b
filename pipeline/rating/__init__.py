"""Human evaluation, as in the paper's appendix A.5."""
