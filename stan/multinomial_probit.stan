// The multinomial probit: a unit picks the alternative with the highest design * its coefficients
// plus a normal error that belongs to the brand. None has utility 0 and no error.
//
// The chosen alternative must beat each rival in turn. Given the errors so far, that has a normal
// probability, and the next error is a quantile of the normal that it truncates (GHK). The
// quantiles' levels are parameters, so the product of those probabilities is exact once they are
// sampled, though it is not the likelihood.
functions {
  #include functions/weights.stan
  #include functions/components.stan
  #include functions/mixture.stan
  #include functions/rows.stan
  #include functions/signs.stan
  #include functions/normal_tail.stan
  #include functions/ghk.stan
}
data {
  #include blocks/data.stan
  // Tasks are sorted from the most rivals to the fewest. Rivals are listed turn by turn: every
  // task's first, then the second of those that have one, and so on.
  int<lower=1> n_turns;
  array[n_turns] int<lower=1> turn_size; // tasks that have this many rivals or more
  matrix[sum(turn_size), n_terms] advantage; // the chosen alternative's design less the rival's
  array[sum(turn_size)] int<lower=1, upper=n_units> rival_unit;
  // The sign that each coefficient is held to, or 0. All are 10 more if the rivals have offsets.
  array[n_terms] int<lower=-1, upper=11> signs;
  array[signs[1] > 1 ? 5 : 0] int<lower=0> common_sizes;
  #include common/data.stan

  // Tasks of one pattern show the same brands, and the same one is chosen.
  int<lower=1> n_brands; // None counts as brand n_brands + 1
  int<lower=1> n_patterns;
  array[n_patterns] int<lower=1, upper=n_turns> pattern_rivals;
  array[n_patterns, n_turns + 1] int<lower=1, upper=n_brands + 1> pattern_brands; // chosen first
  array[turn_size[1]] int<lower=1, upper=n_patterns> task_pattern;

  // The brands' errors are loadings * factors. The factors' covariance is W over its average
  // variance, where W ~ InvWishart(error_nu, I), and it is I when errors are independent and alike.
  int<lower=1> n_factors;
  matrix[n_brands + 1, n_factors] loadings;
  real<lower=n_factors - 1> error_nu;
  // Where a task repeats a brand, a Beta(2, 2) share of the error is each alternative's own.
  int<lower=0, upper=1> has_own;
  real<lower=0> own_variance; // at a share of 1
}
transformed data {
  #include blocks/transformed_data.stan
  array[n_terms] int<lower=-1, upper=1> term_sign;
  for (a in 1 : n_terms) {
    term_sign[a] = signs[a] - 10 * (signs[1] > 1);
  }

  int n_rivals = sum(turn_size);
  int n_tasks = turn_size[1];
  int n_levels = n_rivals - n_tasks; // a task's last error is never needed
  int n_free = (n_factors * (n_factors + 1)) %/% 2 - 1 + has_own;
  array[n_turns] int before; // rivals in earlier turns
  for (r in 1 : n_turns) {
    before[r] = sum(turn_size[1 : r]) - turn_size[r];
  }
  array[n_rivals + 1] int first_entry = csr_extract_u(advantage);
  vector[first_entry[n_rivals + 1] - 1] entry_value = csr_extract_w(advantage);
  array[rows(entry_value)] int entry_column = entry_columns(advantage, rival_unit, n_units);
  array[n_rivals] int by_unit = sort_indices_asc(rival_unit);
  array[n_units + 1] int first_rival = group_starts(rival_unit, n_units);
  vector[n_rivals] ones = ones_vector(n_rivals);
}
parameters {
  #include blocks/parameters.stan
  // The root of W / W[1, 1] is diag(exp(log scales)) * a unit lower triangle. The first scale is 1.
  // In order: the other log scales, the triangle row by row, the logit of the own share, and the
  // normal score of a quantile's level for each rival after the first turn.
  vector[n_free + n_levels] errors;
  #include common/parameters.stan
}
model {
  #include blocks/coefficients.stan
  #include common/offsets.stan
  vector[n_free] free;
  for (f in 1 : n_free) {
    free[f] = sum(errors[f : f]); // errors[f] would cost the whole vector its fast memory layout
  }
  matrix[n_factors, n_factors] root = identity_matrix(n_factors);
  for (r in 2 : n_factors) {
    root[r, r] = exp(free[r - 1]);
    for (c in 1 : r - 1) {
      root[r, c] = root[r, r] * free[n_factors - 1 + ((r - 1) * (r - 2)) %/% 2 + c];
    }
    target += -error_nu * free[r - 1];
  }
  target += -0.5 * error_nu * n_factors * log(trace(chol2inv(root)));
  real own_share = 0;
  if (has_own) {
    own_share = inv_logit(free[n_free]);
    target += 2 * (log_inv_logit(free[n_free]) + log1m_inv_logit(free[n_free]));
  }
  matrix[n_brands + 1, n_brands + 1] by_brand
      = ((1 - own_share) * n_factors / sum(square(root))) * tcrossprod(loadings * root);

  // A column for each entry of a pattern's factor, row by row. Rows are divided by their diagonal.
  matrix[n_patterns, (n_turns * (n_turns + 1)) %/% 2] entries
      = rep_matrix(0, n_patterns, (n_turns * (n_turns + 1)) %/% 2);
  for (g in 1 : n_patterns) {
    matrix[pattern_rivals[g], pattern_rivals[g]] factor
        = difference_root(by_brand, own_share * own_variance,
                          pattern_brands[g, 1 : pattern_rivals[g] + 1]);
    for (r in 1 : pattern_rivals[g]) {
      for (c in 1 : r) {
        entries[g, (r * (r - 1)) %/% 2 + c] = (c < r ? factor[r, c] : 1) / factor[r, r];
      }
    }
  }

  vector[n_levels] log_level;
  if (n_levels > 0) {
    vector[n_levels] score = errors[n_free + 1 : n_free + n_levels];
    target += -0.5 * sum(square(score));
    log_level = log_Phi(score);
  }
  for (k in 1 : n_candidates) {
    #include blocks/candidate.stan
    matrix[n_units, n_terms] held = with_signs(coefficients, term_sign);
    vector[n_rivals] margin = csr_matrix_times_vector(n_rivals, n_units * n_terms, entry_value,
                                                      entry_column, first_entry, to_vector(held));
    if (has_common) {
      margin = margin + offsets;
    }
    vector[n_rivals] log_chance;
    vector[n_rivals] drawn;
    for (r in 1 : n_turns) {
      int n = turn_size[r];
      int cell = (r * (r - 1)) %/% 2;
      vector[n] z = margin[before[r] + 1 : before[r] + n] .* entries[task_pattern[1 : n], cell + r];
      if (r > 1) {
        int last = before[r - 1];
        drawn[last + 1 : last + n]
            = quantile_of_log(log_chance[last + 1 : last + n]
                              + log_level[before[r] - n_tasks + 1 : before[r] - n_tasks + n]);
      }
      for (c in 1 : r - 1) {
        z = z - drawn[before[c] + 1 : before[c] + n] .* entries[task_pattern[1 : n], cell + c];
      }
      log_chance[before[r] + 1 : before[r] + n] = log_Phi(z);
    }
    fits[ : , k] = csr_matrix_times_vector(n_units, n_rivals, ones, by_unit, first_rival, log_chance);
  }
  #include blocks/population.stan
}
generated quantities {
  #include blocks/generated_quantities.stan
}
