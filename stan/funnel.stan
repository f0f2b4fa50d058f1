// The sales funnel. In each stage a lead ever moves with chance Phi(design * its firm's "moves"
// coefficients), and its time to move is then Normal(design * the "time" coefficients, the stage's
// sigma). Times are standardised log days, or standardised days for the hurdle, and a stage may
// bend them by a linear spline. A lead that never moves is marked lost at a hazard that is
// piecewise constant in its age, and proportional in its terms.
//
// A firm's coefficients run stage by stage, "moves" before "time". `stage_parameters` holds every
// stage's log sigma, and then each stage's bends, log hazards and effects on the hazard.
// Fixed terms add offsets: first to each row's probit, and then to each row's mean time.
functions {
  #include functions/weights.stan
  #include functions/components.stan
  #include functions/mixture.stan
  #include functions/rows.stan
  #include functions/normal_tail.stan
  #include functions/waiting.stan
  #include functions/piecewise.stan
}
data {
  #include blocks/data.stan
  int<lower=1> n_stages;
  // With 0, every item whose size it sets is left out. With 2, there are fixed terms as well.
  int<lower=0, upper=2> has_forms;
  array[(has_forms > 0) * n_stages] int<lower=1> stage_terms; // how many terms vary in each stage
  int<lower=1> n_rows;
  array[n_rows] int<lower=1, upper=n_units> row_unit; // in increasing order
  array[n_rows] int<lower=1, upper=n_stages> row_stage;
  matrix[n_rows, max(append_array(stage_terms, {n_terms %/% (2 * n_stages)}))] design;
  vector[n_rows] time;
  // 1 moved at `time`, 2 moved before it, 3 was still open then, 4 never moves, 5 has just entered,
  // 6 was marked lost
  array[n_rows] int<lower=1, upper=6> outcome;
  vector<lower=0>[2] noise_prior; // sigma^2 ~ InvGamma(shape, scale)

  array[(has_forms > 0) * n_stages] int<lower=0> n_knots;
  vector[sum(n_knots)] knots; // of each stage's spline, on the scale of `time`
  array[(has_forms > 0) * n_stages] int<lower=0> n_hazards; // 0 where losses are not modelled
  vector<lower=0>[sum(n_hazards)] hazard_starts; // the age at which each begins, from 0
  vector<lower=0>[(has_forms > 0) * n_rows] unmarked_at; // an age at which it had not been marked lost
  vector<lower=0>[(has_forms > 0) * n_rows] marked_by; // for outcome 6, an age at which it had
  vector[(has_forms > 0) * n_rows] probit_offset;
  vector<lower=0>[(has_forms > 0) * n_rows] row_weight;
  array[has_forms > 0] int<lower=0> n_further; // how many stage parameters follow the log sigmas
  vector[sum(n_further)] further_mean; // their normal priors
  vector<lower=0>[sum(n_further)] further_sd;

  array[5 * (has_forms == 2)] int<lower=0> common_sizes;
  #include common/data.stan
  // The hazards read all of a stage's terms, fixed ones included.
  array[(has_forms == 2) * n_stages] int<lower=1> loss_terms;
  matrix[(has_forms == 2) * n_rows, max(append_array(loss_terms, {0}))] loss_design;
}
transformed data {
  #include blocks/transformed_data.stan

  int n_shared = n_stages + sum(n_further);
  int widest = cols(design);
  array[n_stages] int width = rep_array(widest, n_stages);
  if (has_forms) {
    width = stage_terms;
  }

  // Rows by outcome, and each outcome in the order of its units. A firm's coefficients see a lost
  // lead only as one that never moves.
  array[n_rows] int kind;
  array[n_rows] int key;
  for (r in 1 : n_rows) {
    kind[r] = outcome[r] == 6 ? 4 : outcome[r];
    key[r] = r + kind[r] * n_rows;
  }
  array[n_rows] int order = sort_indices_asc(key);
  array[6] int from = group_starts(kind, 5);
  array[4] int to;
  array[4, n_units + 1] int first;
  for (k in 1 : 4) {
    to[k] = from[k + 1] - 1;
    first[k] = group_starts(row_unit[order[from[k] : to[k]]], n_units);
  }

  matrix[n_rows, cols(design)] sorted = design[order];
  vector[n_rows] sorted_time = time[order];
  vector[n_rows] sorted_offset = zeros_vector(n_rows);
  vector[n_rows] weight = ones_vector(n_rows);
  if (has_forms) {
    sorted_offset = probit_offset[order];
    weight = row_weight[order];
  }
  matrix[n_rows, n_stages] in_stage = identity_matrix(n_stages)[row_stage[order]];

  // Linear maps from the stage parameters, and from the slopes and hazards that they give.
  int n_slopes = n_stages + sum(n_knots);
  matrix[n_slopes, n_shared] to_log_slopes = rep_matrix(0, n_slopes, n_shared);
  matrix[n_rows, n_slopes] time_overlaps = rep_matrix(0, n_rows, n_slopes);
  matrix[n_rows, n_shared] age_overlaps = rep_matrix(0, n_rows, n_shared);
  matrix[n_rows, n_shared] risk_design = rep_matrix(0, n_rows, n_shared);
  int n_lost = 0;
  for (r in 1 : n_rows) {
    n_lost += outcome[r] == 6;
  }
  array[n_lost] int lost;
  matrix[n_lost, n_shared] loss_overlaps = rep_matrix(0, n_lost, n_shared);
  int losses = 0;
  // The log Jacobians of the timed moves add up to this times the stage parameters.
  row_vector[n_shared] jacobians = zeros_row_vector(n_shared);
  // Where each row's intercepts lie in to_vector(coefficients).
  array[n_rows] int moves_place;
  array[n_rows] int time_place;
  array[n_rows] int time_order; // where each row's offset of time lies
  int next = n_stages + 1;
  for (s in 1 : n_stages) {
    int n_bends = has_forms ? n_knots[s] : 0;
    int n_pieces = has_forms ? n_hazards[s] : 0;
    int first_slope = s + (has_forms ? sum(n_knots[1 : s - 1]) : 0);
    int first_hazard = next + n_bends;
    int first_effect = first_hazard + n_pieces;
    vector[n_bends] own_knots;
    vector[max(n_pieces - 1, 0)] ages;
    if (n_bends > 0) {
      own_knots = segment(knots, first_slope - s + 1, n_bends);
      to_log_slopes[first_slope : first_slope + n_bends, next : first_hazard - 1]
          = log_slope_map(n_bends);
    }
    if (n_pieces > 1) {
      ages = segment(hazard_starts, sum(n_hazards[1 : s - 1]) + 2, n_pieces - 1);
    }
    int n_read = has_forms == 2 ? loss_terms[s] : width[s];
    next = first_effect + (n_pieces > 0) * (n_read - 1);
    for (i in 1 : n_rows) {
      int r = order[i];
      if (row_stage[r] != s) {
        continue;
      }
      moves_place[i] = row_unit[r] + 2 * sum(width[1 : s - 1]) * n_units;
      time_place[i] = moves_place[i] + width[s] * n_units;
      time_order[i] = n_rows + r;
      if (n_bends > 0) {
        time_overlaps[i, first_slope : first_slope + n_bends]
            = overlaps(time[r], own_knots, own_knots[n_bends %/% 2 + 1]);
      }
      if (outcome[r] == 1) {
        jacobians += weight[i] * to_log_slopes[first_slope - 1 + piece_of(time[r], own_knots)];
        jacobians[s] -= weight[i];
      }
      if (n_pieces > 0 && (outcome[r] == 3 || outcome[r] == 6)) {
        age_overlaps[i, first_hazard : first_effect - 1] = overlaps(unmarked_at[r], ages, 0);
        risk_design[i, first_effect : next - 1]
            = has_forms == 2 ? loss_design[r, 2 : n_read] : design[r, 2 : n_read];
      }
      if (outcome[r] == 6) {
        losses += 1;
        lost[losses] = i;
        loss_overlaps[losses, first_hazard : first_effect - 1]
            = overlaps(marked_by[r], ages, unmarked_at[r]);
      }
    }
  }
  if (next != n_shared + 1) {
    fatal_error("n_further must be ", next - 1 - n_stages, " for these stages.");
  }

  // The same matrices in sparse form.
  array[n_rows + 1] int first_entry = csr_extract_u(sorted);
  vector[first_entry[n_rows + 1] - 1] entry_value = csr_extract_w(sorted);
  array[rows(entry_value)] int moves_column = entry_columns(sorted, moves_place, n_units);
  array[rows(entry_value)] int time_column = entry_columns(sorted, time_place, n_units);
  array[n_rows + 1] int first_age = csr_extract_u(age_overlaps);
  vector[first_age[n_rows + 1] - 1] age_value = csr_extract_w(age_overlaps);
  array[rows(age_value)] int age_column = csr_extract_v(age_overlaps);
  array[n_rows + 1] int first_risk = csr_extract_u(risk_design);
  vector[first_risk[n_rows + 1] - 1] risk_value = csr_extract_w(risk_design);
  array[rows(risk_value)] int risk_column = csr_extract_v(risk_design);
}
parameters {
  #include blocks/parameters.stan
  vector[n_shared] stage_parameters;
  #include common/parameters.stan
}
model {
  #include blocks/coefficients.stan
  vector[n_stages] log_sigma = stage_parameters[1 : n_stages];
  target += -2 * noise_prior[1] * sum(log_sigma) - noise_prior[2] * sum(exp(-2 * log_sigma));
  if (n_shared > n_stages) {
    target += normal_lupdf(stage_parameters[n_stages + 1 : n_shared] | further_mean, further_sd);
  }
  target += jacobians * stage_parameters;

  vector[n_rows] inverse_sigma = in_stage * exp(-log_sigma);
  vector[n_rows] bending = time_overlaps * expm1(to_log_slopes * stage_parameters);
  #include common/offsets.stan
  if (has_common) {
    bending = bending - offsets[time_order];
  }
  // For a lead that never moves: the factor on its hazards, and the cumulative one that it escaped.
  vector[n_rows] risk = 0 * inverse_sigma + 1;
  vector[n_rows] marking = 0 * inverse_sigma;
  if (rows(risk_value) > 0) {
    risk = exp(csr_matrix_times_vector(n_rows, n_shared, risk_value, risk_column, first_risk,
                                       stage_parameters));
  }
  if (rows(age_value) > 0) {
    marking = risk .* csr_matrix_times_vector(n_rows, n_shared, age_value, age_column, first_age,
                                              exp(stage_parameters));
  }
  if (n_lost > 0) {
    vector[n_lost] met = risk[lost] .* (loss_overlaps * exp(stage_parameters));
    target += dot_product(weight[lost], log1m_exp(-met) - marking[lost]);
  }

  for (k in 1 : n_candidates) {
    #include blocks/candidate.stan
    vector[n_rows] a = sorted_offset
                       + csr_matrix_times_vector(n_rows, n_units * n_terms, entry_value,
                                                 moves_column, first_entry, to_vector(coefficients));
    if (has_common) {
      a = a + offsets[order];
    }
    vector[n_rows] z = (sorted_time + bending
                        - csr_matrix_times_vector(n_rows, n_units * n_terms, entry_value,
                                                  time_column, first_entry, to_vector(coefficients)))
                       .* inverse_sigma;
    vector[n_units] total = 0 * coefficients[ : , 1];
    if (from[1] <= to[1]) {
      total = total + group_sums(weight[from[1] : to[1]]
                                 .* (log_Phi(a[from[1] : to[1]]) - 0.5 * square(z[from[1] : to[1]])),
                                 first[1]);
    }
    if (from[2] <= to[2]) {
      total = total + group_sums(weight[from[2] : to[2]]
                                 .* (log_Phi(a[from[2] : to[2]]) + log_Phi(z[from[2] : to[2]])),
                                 first[2]);
    }
    if (from[3] <= to[3]) {
      total = total + group_sums(weight[from[3] : to[3]]
                                 .* log_waiting(a[from[3] : to[3]], z[from[3] : to[3]],
                                                marking[from[3] : to[3]]),
                                 first[3]);
    }
    if (from[4] <= to[4]) {
      total = total + group_sums(weight[from[4] : to[4]] .* log_Phi(-a[from[4] : to[4]]), first[4]);
    }
    fits[ : , k] = total;
  }
  #include blocks/population.stan
}
generated quantities {
  #include blocks/generated_quantities.stan
}
