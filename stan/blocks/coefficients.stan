// Opens a model block. Declares what the likelihood and blocks/population.stan use:
//   shifts        what the covariates add to each unit's mean
//   coefficients  each unit's own, where it has any
//   narrower      takes the root that a component's parameters give to its stretched form
//   fits          for the program to fill: each unit's log-likelihood under each candidate
matrix[n_covariates, n_terms] effects = white_effects * unwhitener;
matrix[n_units, n_terms] shifts = unit_covariates * effects + base_means;
matrix[n_terms, n_terms] narrower = whitener;
array[n_terms] real term_log_stretch;
for (a in 1 : n_terms) {
  term_log_stretch[a] = n_stretched > 0 ? log_stretch[attribute[a]] : 0;
  real factor = exp(-term_log_stretch[a]);
  for (b in 1 : a) {
    narrower[a, b] *= factor;
  }
}
narrower = unwhitener * narrower;
matrix[n_units, n_terms] coefficients;
matrix[n_units, n_candidates] fits;
if (n_latent > 0) {
  vector[n_units * n_terms] raw = to_vector(unit_raw);
  if (n_components == 1) {
    raw += raw_per_mean * white_mean[1];
  }
  vector[n_units * n_terms] deviations
      = csr_matrix_times_vector(n_units * n_terms, n_units * n_terms, root_value, root_column,
                                root_start, raw);
  for (a in 1 : n_terms) {
    real log_factor = term_log_stretch[a];
    vector[n_units] own = deviations[(a - 1) * n_units + 1 : a * n_units];
    // Adding a zero lets the compiler store the factors as it stores the deviations.
    vector[n_units] factors = exp((0 * own + log_factor) .* unit_give[ : , a]);
    own += factors .* unit_lead[ : , a];
    coefficients[ : , a] = unit_centre[ : , a] + factors .* own;
    target += log_factor * sum(unit_give[ : , a]);
  }
}
