"""Gradient attacks on inputs, which adversarial training and the robustness analyses share."""
