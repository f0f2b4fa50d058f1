// What the candidates of reparameterization/units.stan share.
// Reads: unit_raw.
// Declares:
//   unit_deviations  (units, terms) each unit's root times its raw values
//   log_jacobians    (units, candidates) for each candidate to fill
matrix[n_latent, n_terms] unit_deviations;
matrix[n_latent, n_candidates] log_jacobians;
if (n_latent > 0) {
  vector[n_units * n_terms] stacked_deviations
      = csr_matrix_times_vector(n_units * n_terms, n_units * n_terms, root_value, root_column,
                                root_start, to_vector(unit_raw));
  for (a in 1 : n_terms) {
    unit_deviations[ : , a] = stacked_deviations[(a - 1) * n_units + 1 : a * n_units];
  }
}
