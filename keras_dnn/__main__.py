from keras_dnn.cli import main

main()
