// The multinomial logit: in each task a unit picks alternative r with probability proportional to
// exp(design[r] * its coefficients + any offset).
functions {
  #include functions/weights.stan
  #include functions/components.stan
  #include functions/mixture.stan
  #include functions/rows.stan
  #include functions/signs.stan
}
data {
  #include blocks/data.stan
  int<lower=1> n_tasks;
  array[n_tasks] int<lower=1, upper=n_units> task_unit; // in increasing order
  array[n_tasks] int<lower=1> task_size; // available alternatives
  array[n_tasks] int<lower=1> chosen; // position within the task
  matrix[sum(task_size), n_terms] design; // a row per alternative, task by task
  // The sign that each coefficient is held to, or 0. All are 10 more if the rivals have offsets.
  array[n_terms] int<lower=-1, upper=11> signs;
  array[signs[1] > 1 ? 5 : 0] int<lower=0> common_sizes;
  #include common/data.stan
}
transformed data {
  #include blocks/transformed_data.stan
  array[n_terms] int<lower=-1, upper=1> term_sign;
  for (a in 1 : n_terms) {
    term_sign[a] = signs[a] - 10 * (signs[1] > 1);
  }

  // A rival is an alternative that was not chosen. One sparse matrix takes all coefficients to
  // every rival's utility less that of the chosen alternative.
  int n_rivals = sum(task_size) - n_tasks;
  matrix[n_rivals, n_terms] advantage;
  array[n_rivals] int rival_task;
  array[max(task_size) - 1, n_tasks] int nth_rival = rep_array(1, max(task_size) - 1, n_tasks);
  array[size(nth_rival)] vector[n_tasks] has_rival
      = rep_array(zeros_vector(n_tasks), size(nth_rival));
  {
    int rival = 0;
    for (t in 1 : n_tasks) {
      int before = rival + t - 1;
      for (r in 1 : task_size[t] - 1) {
        rival += 1;
        advantage[rival] = design[before + r + (r >= chosen[t])] - design[before + chosen[t]];
        rival_task[rival] = t;
        nth_rival[r, t] = rival;
        has_rival[r, t] = 1;
      }
    }
  }
  array[n_tasks + 1] int first_rival = group_starts(rival_task, n_tasks);
  array[n_units + 1] int first_task = group_starts(task_unit, n_units);
  array[n_rivals + 1] int first_entry = csr_extract_u(advantage);
  vector[first_entry[n_rivals + 1] - 1] entry_value = csr_extract_w(advantage);
  array[rows(entry_value)] int entry_column
      = entry_columns(advantage, task_unit[rival_task], n_units);
  // A plain 1 would be compiled to log1p, which takes one entry at a time.
  vector[n_tasks] task_ones = ones_vector(n_tasks);
  vector[n_terms] widest; // bounds every margin, for a check that costs next to nothing
  for (a in 1 : n_terms) {
    widest[a] = max(abs(advantage[ : , a]));
  }
}
parameters {
  #include blocks/parameters.stan
  #include common/parameters.stan
}
model {
  #include blocks/coefficients.stan
  #include common/offsets.stan
  for (k in 1 : n_candidates) {
    #include blocks/candidate.stan
    matrix[n_units, n_terms] held = with_signs(coefficients, term_sign);
    vector[n_rivals] margin = csr_matrix_times_vector(n_rivals, n_units * n_terms, entry_value,
                                                      entry_column, first_entry, to_vector(held));
    real largest = log_sum_exp(abs(held) * widest);
    if (has_common) {
      margin = margin + offsets;
      largest += log_sum_exp(offsets);
    }
    vector[n_tasks] minus_log_chance; // of each choice
    if (largest < 600) {
      minus_log_chance = log(task_ones + group_sums(exp(margin), first_rival));
    } else {
      // exp could overflow, so take the slow way: add one rival at a time, in logs.
      minus_log_chance = 0 * margin[nth_rival[1]];
      for (r in 1 : size(nth_rival)) {
        minus_log_chance = minus_log_chance
                           + has_rival[r] .* log1p_exp(margin[nth_rival[r]] - minus_log_chance);
      }
    }
    fits[ : , k] = -group_sums(minus_log_chance, first_task);
  }
  #include blocks/population.stan
}
generated quantities {
  #include blocks/generated_quantities.stan
}
