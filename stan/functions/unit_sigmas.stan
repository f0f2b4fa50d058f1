// An error SD for each unit: sigma_i^2 = floor^2 + (sigma exp(spread z_i))^2, z_i ~ Normal(0, 1).
//
// `noise` holds log sigma, the spread, and a raw value for each unit. The spread has either sign,
// so that nothing bars its way to zero, and only its size matters. A raw value is z_i, standardised
// by the posterior that it would have if `estimate` were a normal observation of the unit's log SD
// with this `precision`. That changes variables and leaves the posterior as it is.

// The units' variances. Adds the priors of the spread and the raw values to the target.
vector unit_variances_lp(vector noise, data real sigma_floor, data real spread_prior_sd,
                         data vector estimate, data vector precision) {
  int n = rows(estimate);
  real log_sigma = noise[1];
  real spread = noise[2];
  vector[n] raw = noise[3 : n + 2];
  // Adding a zero lets the compiler store these as it stores the raw values.
  vector[n] kept = inv(1 + (0 * raw + square(spread)) .* precision);
  vector[n] pull = precision .* (estimate - (0 * raw + log_sigma));
  vector[n] z = spread * (kept .* pull) + sqrt(kept) .* raw;
  target += 0.5 * (sum(log(kept)) - dot_self(z) - square(spread / spread_prior_sd));
  return square(sigma_floor) + exp(2 * (log_sigma + spread * z));
}
