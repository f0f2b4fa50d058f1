// The tobit and the binary probit. A latent outcome is Normal(design * the unit's coefficients,
// sigma), and each row gives either its value or the side of a limit on which it fell. The probit
// is the case where every limit is 0, no value is seen and sigma is 1. A tobit's units may each
// have their own sigma. A linear regression with offsets is the case where every value is seen.
functions {
  #include functions/weights.stan
  #include functions/components.stan
  #include functions/mixture.stan
  #include functions/rows.stan
  #include functions/normal_tail.stan
  #include functions/unit_sigmas.stan
}
data {
  #include blocks/data.stan
  int<lower=1> n_rows;
  array[n_rows] int<lower=1, upper=n_units> row_unit; // in increasing order
  matrix[n_rows, n_terms] design;
  vector[n_rows] outcome; // the value, or the limit
  array[n_rows] int<lower=-1, upper=1> side; // -1 at or below the limit, 1 at or above it, 0 seen
  int<lower=0, upper=11> has_sigma; // 0 or 1, and 10 more if the rows have offsets
  vector<lower=0>[2] noise_prior; // sigma^2 ~ InvGamma(shape, scale)
  int<lower=0, upper=has_sigma % 10> has_unit_sigmas; // 0 empties the next four: see unit_sigmas.stan
  vector<lower=0>[has_unit_sigmas] sigma_floor;
  vector<lower=0>[has_unit_sigmas] spread_prior_sd;
  vector[has_unit_sigmas * n_units] noise_estimate;
  vector<lower=0>[has_unit_sigmas * n_units] noise_precision;
  array[has_sigma > 1 ? 5 : 0] int<lower=0> common_sizes;
  #include common/data.stan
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
  array[n_rows] int ordered_unit = row_unit[order];
  vector[n_units] unit_n_seen = to_vector(first_seen[2 : ]) - to_vector(first_seen[ : n_units]);
  vector[n_rows] flip = to_vector(side[order]) + 1 - to_vector(abs(side[order]));
  matrix[n_rows, n_terms] flipped = diag_pre_multiply(flip, design[order]);
  vector[n_rows] flipped_outcome = flip .* outcome[order];
  array[n_rows + 1] int first_entry = csr_extract_u(flipped);
  vector[first_entry[n_rows + 1] - 1] entry_value = csr_extract_w(flipped);
  array[rows(entry_value)] int entry_column = entry_columns(flipped, ordered_unit, n_units);
}
parameters {
  #include blocks/parameters.stan
  vector[has_sigma % 10 - has_unit_sigmas] log_sigma;
  vector[has_unit_sigmas * (2 + n_units)] unit_noise;
  #include common/parameters.stan
}
model {
  #include blocks/coefficients.stan
  #include common/offsets.stan
  real log_common = has_unit_sigmas ? unit_noise[1] : sum(log_sigma);
  real precision = exp(-2 * log_common);
  target += -2 * noise_prior[1] * log_common - noise_prior[2] * precision;
  vector[has_unit_sigmas * n_rows] inverse_sds;
  if (has_unit_sigmas) {
    vector[n_units] variances = unit_variances_lp(unit_noise, sigma_floor[1], spread_prior_sd[1],
                                                  noise_estimate, noise_precision);
    vector[n_units] log_variances = log(variances);
    vector[n_units] by_unit = exp(-0.5 * log_variances);
    inverse_sds = by_unit[ordered_unit];
    target += -0.5 * dot_product(unit_n_seen, log_variances);
  } else {
    target += -n_seen * log_common;
  }
  for (k in 1 : n_candidates) {
    #include blocks/candidate.stan
    vector[n_rows] z = csr_matrix_times_vector(n_rows, n_units * n_terms, entry_value,
                                               entry_column, first_entry, to_vector(coefficients))
                       - flipped_outcome;
    if (has_common) {
      z = z + flip .* offsets[order];
    }
    if (has_unit_sigmas) {
      z = z .* inverse_sds;
    } else {
      z = z * sqrt(precision);
    }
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
