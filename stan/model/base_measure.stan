// The priors of the base measure's learned parts: its mean, kappa, stretch and scale.
// Reads: their parameters, centre, term_log_stretch, scale_factor.
// Declares:
//   kappa  a component's mean ~ Normal(base_mean + centre, Sigma / kappa)
real kappa = learns_kappa ? base_kappa * exp(log_kappa[1]) : base_kappa;
if (learns_kappa) {
  target += kappa_prior[1] * (log_kappa[1] - exp(log_kappa[1]));
}

for (a in 1 : learns_mean * n_terms) {
  target += -0.5 * square((base_mean[a] + centre[a] - base_mean_prior[1, a])
                          / base_mean_prior[2, a]);
}

// The log stretches are normal, with a part of their own and a part that all share.
real summed_gaps = 0;
for (g in 1 : n_stretched) {
  real gap = log_stretch[g] - stretch_centre[g];
  summed_gaps += gap;
  target += -0.5 * (square(gap / base_stretch_sd) + square(stretch_prior[2]) * exp(-2 * gap));
}
target += 0.5 * common_stretch_weight * square(summed_gaps);

if (n_shaped > 0) {
  target += scales_prior(scale_factor, scale_log_diagonal, relative_log_volume,
                         attribute_log_diagonal, attribute_below, log_strength, attribute);
  for (level in 1 : 2) {
    target += strength_prior[1] * (log_strength[level] - exp(log_strength[level]) / strength_prior[2]);
  }
}

// kappa can hardly fall below a component's typical variance or kappa_prior[2], whichever is less.
if (learns_kappa && kappa_prior[2] > 0) {
  real summed_scale = 0;
  for (a in 1 : n_terms) {
    vector[n_terms] own_row = scale_factor[a]';
    summed_scale += base_scale[a, a] * dot_self(own_row) * exp(2 * term_log_stretch[a]);
  }
  target += -(fmin(summed_scale / (n_terms * scale_weight), kappa_prior[2]) / kappa) ^ 4;
}
