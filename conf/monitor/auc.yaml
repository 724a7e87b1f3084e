# The area under the ROC curve, as val_auc and test_auc.
auc:
  _target_: learnlab.monitors.auc.Auc
