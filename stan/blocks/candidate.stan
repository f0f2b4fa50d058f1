// Opens the likelihood's loop over candidates. Fills `coefficients` with those of candidate k: a
// latent class's, or each unit's own.
if (covariance == 0) {
  coefficients = class_coefficients(shifts, white_mean[k], unwhitener);
} else {
  #include reparameterization/units.stan
  candidates[k] = coefficients;
}
