// The sales funnel. In each stage a lead ever moves with chance Phi(design * its firm's "moves"
// coefficients), and its time to move is then Normal(design * the "time" coefficients, the stage's
// sigma). Times are standardised log days, or standardised days for the hurdle. A firm's
// coefficients run stage by stage, "moves" before "time".
functions {
  #include functions/weights.stan
  #include functions/components.stan
  #include functions/mixture.stan
  #include functions/rows.stan
  #include functions/normal_tail.stan
  #include functions/waiting.stan
}
data {
  #include blocks/data.stan
  int<lower=1> n_stages;
  int<lower=1> n_rows;
  array[n_rows] int<lower=1, upper=n_units> row_unit; // in increasing order
  array[n_rows] int<lower=1, upper=n_stages> row_stage;
  matrix[n_rows, n_terms %/% (2 * n_stages)] design;
  vector[n_rows] time;
  // 1 moved at `time`, 2 moved before it, 3 had not moved by it, 4 never moves, 5 has just entered
  array[n_rows] int<lower=1, upper=5> outcome;
  vector<lower=0>[2] noise_prior; // sigma^2 ~ InvGamma(shape, scale)
}
transformed data {
  #include blocks/transformed_data.stan

  // Rows by outcome, and each outcome in the order of its units.
  array[n_rows] int key;
  for (r in 1 : n_rows) {
    key[r] = r + outcome[r] * n_rows;
  }
  array[n_rows] int order = sort_indices_asc(key);
  array[6] int from = group_starts(outcome, 5);
  array[4] int to;
  array[4, n_units + 1] int first;
  for (kind in 1 : 4) {
    to[kind] = from[kind + 1] - 1;
    first[kind] = group_starts(row_unit[order[from[kind] : to[kind]]], n_units);
  }

  matrix[n_rows, cols(design)] sorted = design[order];
  vector[n_rows] sorted_time = time[order];
  matrix[n_rows, n_stages] in_stage = identity_matrix(n_stages)[row_stage[order]];
  row_vector[n_stages] n_seen = rep_row_vector(0, n_stages);
  // Where each row's intercepts lie in to_vector(coefficients).
  array[n_rows] int moves_place;
  array[n_rows] int time_place;
  for (r in 1 : n_rows) {
    n_seen[row_stage[r]] += outcome[r] == 1;
    moves_place[r] = row_unit[r] + 2 * (row_stage[r] - 1) * cols(design) * n_units;
    time_place[r] = moves_place[r] + cols(design) * n_units;
  }
  array[n_rows + 1] int first_entry = csr_extract_u(sorted);
  vector[first_entry[n_rows + 1] - 1] entry_value = csr_extract_w(sorted);
  array[rows(entry_value)] int moves_column = entry_columns(sorted, moves_place[order], n_units);
  array[rows(entry_value)] int time_column = entry_columns(sorted, time_place[order], n_units);
}
parameters {
  #include blocks/parameters.stan
  vector[n_stages] log_sigma;
}
model {
  #include blocks/coefficients.stan
  target += -(2 * noise_prior[1] + n_seen) * log_sigma - noise_prior[2] * sum(exp(-2 * log_sigma));
  vector[n_rows] inverse_sigma = in_stage * exp(-log_sigma);
  for (k in 1 : n_candidates) {
    if (covariance == 0) {
      coefficients = class_coefficients(shifts, white_mean[k], unwhitener);
    }
    vector[n_rows] a = csr_matrix_times_vector(n_rows, n_units * n_terms, entry_value,
                                               moves_column, first_entry, to_vector(coefficients));
    vector[n_rows] z = (sorted_time
                        - csr_matrix_times_vector(n_rows, n_units * n_terms, entry_value,
                                                  time_column, first_entry, to_vector(coefficients)))
                       .* inverse_sigma;
    vector[n_units] total = 0 * coefficients[ : , 1];
    if (from[1] <= to[1]) {
      total = total + group_sums(log_Phi(a[from[1] : to[1]]) - 0.5 * square(z[from[1] : to[1]]),
                                 first[1]);
    }
    if (from[2] <= to[2]) {
      total = total + group_sums(log_Phi(a[from[2] : to[2]]) + log_Phi(z[from[2] : to[2]]),
                                 first[2]);
    }
    if (from[3] <= to[3]) {
      total = total + group_sums(log_waiting(a[from[3] : to[3]], z[from[3] : to[3]]), first[3]);
    }
    if (from[4] <= to[4]) {
      total = total + group_sums(log_Phi(-a[from[4] : to[4]]), first[4]);
    }
    fits[ : , k] = total;
  }
  #include blocks/population.stan
}
generated quantities {
  #include blocks/generated_quantities.stan
}
