// The multinomial logit: in each task a unit picks alternative r with probability proportional to
// exp(design[r] * its coefficients).
functions {
  #include functions/weights.stan
  #include functions/components.stan
  #include functions/mixture.stan
}
data {
  #include blocks/data.stan
  int<lower=1> n_tasks;
  array[n_tasks] int<lower=1, upper=n_units> task_unit; // in increasing order
  array[n_tasks] int<lower=1> task_size; // available alternatives
  array[n_tasks] int<lower=1> chosen; // position within the task
  matrix[sum(task_size), n_terms] design; // a row per alternative, task by task
}
transformed data {
  #include blocks/transformed_data.stan

  // A rival is an alternative that was not chosen. One sparse matrix takes all coefficients to
  // every rival's utility less that of the chosen alternative.
  int n_rivals = sum(task_size) - n_tasks;
  matrix[n_rivals, n_terms] advantage;
  array[n_rivals] int rival_task;
  array[n_tasks + 1] int first_rival = rep_array(1, n_tasks + 1);
  array[n_units + 1] int first_task = rep_array(1, n_units + 1);
  array[max(task_size) - 1, n_tasks] int nth_rival = rep_array(1, max(task_size) - 1, n_tasks);
  array[size(nth_rival)] vector[n_tasks] has_rival
      = rep_array(zeros_vector(n_tasks), size(nth_rival));
  for (t in 1 : n_tasks) {
    int before = first_rival[t] + t - 2;
    first_rival[t + 1] = first_rival[t] + task_size[t] - 1;
    first_task[task_unit[t] + 1] = t + 1;
    for (r in 1 : task_size[t] - 1) {
      advantage[first_rival[t] + r - 1] = design[before + r + (r >= chosen[t])]
                                          - design[before + chosen[t]];
      rival_task[first_rival[t] + r - 1] = t;
      nth_rival[r, t] = first_rival[t] + r - 1;
      has_rival[r, t] = 1;
    }
  }
  vector[size(csr_extract_v(advantage))] entry_value = csr_extract_w(advantage);
  array[rows(entry_value)] int entry_column = csr_extract_v(advantage);
  array[n_rivals + 1] int first_entry = csr_extract_u(advantage);
  for (r in 1 : n_rivals) {
    for (e in first_entry[r] : first_entry[r + 1] - 1) {
      entry_column[e] = (entry_column[e] - 1) * n_units + task_unit[rival_task[r]];
    }
  }
  vector[n_terms] widest; // bounds every lead, for a check that costs next to nothing
  for (a in 1 : n_terms) {
    widest[a] = max(abs(advantage[ : , a]));
  }
  vector[n_rivals] rival_ones = ones_vector(n_rivals);
  array[n_rivals] int every_rival = linspaced_int_array(n_rivals, 1, n_rivals);
  vector[n_tasks] task_ones = ones_vector(n_tasks);
  array[n_tasks] int every_task = linspaced_int_array(n_tasks, 1, n_tasks);
}
parameters {
  #include blocks/parameters.stan
}
model {
  #include blocks/coefficients.stan
  for (k in 1 : n_candidates) {
    if (covariance == 0) {
      coefficients = shifts + ones_vector(n_units) * (white_mean[k]' * unwhitener);
    }
    vector[n_rivals] lead = csr_matrix_times_vector(n_rivals, n_units * n_terms, entry_value,
                                                    entry_column, first_entry,
                                                    to_vector(coefficients));
    vector[n_tasks] surprise; // minus the log probability of each choice
    if (log_sum_exp(abs(coefficients) * widest) < 600) {
      surprise = log1p(csr_matrix_times_vector(n_tasks, n_rivals, rival_ones, every_rival,
                                               first_rival, exp(lead)));
    } else {
      // exp could overflow, so take the slow way: add one rival at a time, in logs.
      surprise = 0 * lead[nth_rival[1]];
      for (r in 1 : size(nth_rival)) {
        surprise = surprise + has_rival[r] .* log1p_exp(lead[nth_rival[r]] - surprise);
      }
    }
    fits[ : , k] = -csr_matrix_times_vector(n_units, n_tasks, task_ones, every_task, first_task,
                                            surprise);
  }
  #include blocks/population.stan
}
