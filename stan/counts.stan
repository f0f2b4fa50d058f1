// The negative binomial regression. A count's mean is exp(log_offset + design * the unit's
// coefficients), and its variance is mean + dispersion * mean^2. With odds = dispersion * mean and
// shape = 1 / dispersion, the log chance of a count y is
//
//   y log(odds) - (y + shape) log(1 + odds) + log(y + shape - 1 choose y).
//
// The last term is the same in every segment, so it is added once for each distinct count.
functions {
  #include functions/weights.stan
  #include functions/components.stan
  #include functions/mixture.stan
  #include functions/rows.stan
}
data {
  #include blocks/data.stan
  int<lower=1> n_rows;
  array[n_rows] int<lower=1, upper=n_units> row_unit; // in increasing order
  matrix[n_rows, n_terms] design;
  array[n_rows] int<lower=0> counts;
  vector[n_rows] log_offset; // the log of the exposure, plus any constant
  real<lower=0> noise_rate; // sqrt(dispersion) ~ Exponential(noise_rate)
  int<lower=0, upper=1> has_offsets; // those of fixed terms or drift
  array[5 * has_offsets] int<lower=0> common_sizes;
  #include common/data.stan
}
transformed data {
  #include blocks/transformed_data.stan

  vector[n_rows] outcome = to_vector(counts);
  array[n_units + 1] int first_row = group_starts(row_unit, n_units);
  array[n_rows + 1] int first_entry = csr_extract_u(design);
  vector[first_entry[n_rows + 1] - 1] entry_value = csr_extract_w(design);
  array[rows(entry_value)] int entry_column = entry_columns(design, row_unit, n_units);

  // The first n_distinct entries hold each distinct count, and how many rows have it.
  int n_distinct = 0;
  vector[n_rows] distinct = zeros_vector(n_rows);
  vector[n_rows] tally = zeros_vector(n_rows);
  for (y in sort_asc(counts)) {
    if (n_distinct == 0 || y > distinct[n_distinct]) {
      n_distinct += 1;
      distinct[n_distinct] = y;
    }
    tally[n_distinct] += 1;
  }
}
parameters {
  #include blocks/parameters.stan
  vector[1] log_dispersion;
  #include common/parameters.stan
}
model {
  #include blocks/coefficients.stan
  #include common/offsets.stan
  real shape = exp(-log_dispersion[1]);
  target += log_dispersion[1] / 2 - noise_rate * exp(log_dispersion[1] / 2);
  for (d in 1 : n_distinct) {
    target += -tally[d] * (lbeta(distinct[d] + 1, shape) + log(distinct[d] + shape));
  }
  for (k in 1 : n_candidates) {
    #include blocks/candidate.stan
    vector[n_rows] log_odds = csr_matrix_times_vector(n_rows, n_units * n_terms, entry_value,
                                                      entry_column, first_entry,
                                                      to_vector(coefficients))
                              + log_offset + log_dispersion[1];
    if (has_common) {
      log_odds = log_odds + offsets;
    }
    vector[n_rows] softplus = log1p_exp(log_odds);
    fits[ : , k] = group_sums(outcome .* (log_odds - softplus) - shape * softplus, first_row);
  }
  #include blocks/population.stan
}
generated quantities {
  #include blocks/generated_quantities.stan
}
