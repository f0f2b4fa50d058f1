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
  vector[n_terms] white_shift = zeros_vector(n_terms);
  if (follows) {
    vector[n_components] log_weights = stick_log_weights(breaks);
    for (k in 1 : n_components) {
      for (a in 1 : n_terms) {
        white_shift[a] += exp(log_weights[k]) * white_mean[k, a];
      }
    }
    raw += raw_per_mean * white_shift;
  }
  row_vector[n_terms] shift = unwhitened(white_shift, unwhitener);
  array[n_terms] real term_shift;
  for (a in 1 : n_terms) {
    term_shift[a] = shift[a];
  }
  vector[n_units * n_terms] deviations
      = csr_matrix_times_vector(n_units * n_terms, n_units * n_terms, root_value, root_column,
                                root_start, raw);
  for (a in 1 : n_terms) {
    vector[n_units] own = deviations[(a - 1) * n_units + 1 : a * n_units];
    // Adding a zero lets the compiler store the factors as it stores the deviations.
    vector[n_units] zeros = 0 * own;
    vector[n_units] changes = (zeros + expm1(-2 * term_log_stretch[a])) .* unit_give[ : , a];
    vector[n_units] log_factors = -0.5 * log1p(changes);
    vector[n_units] factors = exp(log_factors);
    vector[n_units] moved = zeros + term_shift[a];
    vector[n_units] given = moved .* unit_give[ : , a];
    own += factors .* (unit_lead[ : , a] - moved + given) - given;
    coefficients[ : , a] = unit_centre[ : , a] + moved + factors .* own;
    target += sum(log_factors);
  }
}
