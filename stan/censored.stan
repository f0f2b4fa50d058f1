// The tobit and the binary probit. A latent outcome is Normal(design * the unit's coefficients,
// sigma), and each row gives either its value or the side of a limit on which it fell. The probit
// is the case where every limit is 0, no value is seen and sigma is 1.
functions {
  #include functions/weights.stan
  #include functions/components.stan
  #include functions/mixture.stan
  #include functions/rows.stan
  #include functions/normal_tail.stan
}
data {
  #include blocks/data.stan
  int<lower=1> n_rows;
  array[n_rows] int<lower=1, upper=n_units> row_unit; // in increasing order
  matrix[n_rows, n_terms] design;
  vector[n_rows] outcome; // the value, or the limit
  array[n_rows] int<lower=-1, upper=1> side; // -1 at or below the limit, 1 at or above it, 0 seen
  int<lower=0, upper=1> has_sigma;
  vector<lower=0>[2] noise_prior; // sigma^2 ~ InvGamma(shape, scale)
}
transformed data {
  #include blocks/transformed_data.stan

  int n_censored = sum(abs(side));
  int n_seen = n_rows - n_censored;
  // Censored rows first, and each kind in the order of its units.
  array[n_rows] int key;
  for (r in 1 : n_rows) {
    key[r] = r + (side[r] == 0) * n_rows;
  }
  array[n_rows] int order = sort_indices_asc(key);
  array[n_units + 1] int first_censored = group_starts(row_unit[order[ : n_censored]], n_units);
  array[n_units + 1] int first_seen = group_starts(row_unit[order[n_censored + 1 : ]], n_units);
  vector[n_rows] flip = to_vector(side[order]) + 1 - to_vector(abs(side[order]));
  matrix[n_rows, n_terms] flipped = diag_pre_multiply(flip, design[order]);
  vector[n_rows] flipped_outcome = flip .* outcome[order];
  array[n_rows + 1] int first_entry = csr_extract_u(flipped);
  vector[first_entry[n_rows + 1] - 1] entry_value = csr_extract_w(flipped);
  array[rows(entry_value)] int entry_column = entry_columns(flipped, row_unit[order], n_units);
}
parameters {
  #include blocks/parameters.stan
  vector[has_sigma] log_sigma;
}
model {
  #include blocks/coefficients.stan
  real precision = exp(-2 * sum(log_sigma));
  target += -(2 * noise_prior[1] + n_seen) * sum(log_sigma) - noise_prior[2] * precision;
  for (k in 1 : n_candidates) {
    if (covariance == 0) {
      coefficients = class_coefficients(shifts, white_mean[k], unwhitener);
    }
    vector[n_rows] z = (csr_matrix_times_vector(n_rows, n_units * n_terms, entry_value,
                                                entry_column, first_entry, to_vector(coefficients))
                        - flipped_outcome) * sqrt(precision);
    vector[n_units] total = 0 * coefficients[ : , 1];
    if (n_censored > 0) {
      total = total + group_sums(log_Phi(z[1 : n_censored]), first_censored);
    }
    if (n_seen > 0) {
      total = total - 0.5 * group_sums(square(z[n_censored + 1 : n_rows]), first_seen);
    }
    fits[ : , k] = total;
  }
  #include blocks/population.stan
}
generated quantities {
  #include blocks/generated_quantities.stan
}
