"""The audit of one graph whose nodes have the labels."""
